//go:build linux

package workspace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestOwnSocketsAndServersWork(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("own.py", `
import multiprocessing, socket
if __name__ == "__main__":
    with multiprocessing.Manager() as manager, multiprocessing.Pool(1) as pool:
        shared = manager.list()
        pool.apply(shared.append, ["shared"])
        print(shared[0])
    for family, address in (socket.AF_UNIX, "in-project.sock"), (socket.AF_UNIX, "\0abstract"), (socket.AF_INET, ("localhost", 0)):
        server = socket.socket(family)
        server.bind(address)
        server.listen()
        socket.socket(family).connect(server.getsockname())
`)
		inside(u, "python3 own.py", "--network", "off").WantStdout("shared")
	})
}

// startAgent returns a user whose SSH_AUTH_SOCK leads to an agent with one key.
func startAgent(t *testing.T, u *testnet.User, socket string) *testnet.User {
	t.Helper()
	testneed.Program(t, "ssh-agent", "openssh-client")
	u.Launch(u.Command("ssh-agent", "-D", "-a", u.Path(socket))).WaitFor("Agent pid")
	u = u.WithEnv("SSH_AUTH_SOCK=" + u.Path(socket))
	outside(u, `ssh-keygen -q -t ed25519 -N "" -C held-by-agent -f ~/key && ssh-add -q ~/key`)
	return u
}

func TestAgentWorksOnlyWhenGranted(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u = startAgent(t, u, "~/agent.sock")
		inside(u, `same "${SSH_AUTH_SOCK-unset}" unset; refused env SSH_AUTH_SOCK=$HOME/agent.sock ssh-add -l`)
		u.WriteSettings(`{"network": {"allowUnixSockets": ["~/agent.sock"]}}`)
		inside(u, `ssh-add -l; refused cat ~/key`).WantStdout("held-by-agent")
	})
}

func TestSocketInAReadableFolderIsClosed(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u = startAgent(t, u, "agent.sock")
		const list = `SSH_AUTH_SOCK=$PWD/agent.sock ssh-add -l || echo closed`
		inside(u, list).WantStdout("closed").WantAbsent("held-by-agent")
		for _, grant := range []string{`"allowUnixSockets": ["agent.sock"]`, `"allowAllUnixSockets": true`} {
			u.WriteSettings(`{"network": {` + grant + `}}`)
			inside(u, list).WantStdout("held-by-agent")
		}
	})
}

// socketTool binds the names that it is given and waits, or says which of them take a connection or a datagram.
const socketTool = `#!/usr/bin/python3 -IS
import _socket as socket, os, sys
verb, *names = sys.argv[1:]
held = [socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM if "datagram" in name else socket.SOCK_STREAM) for name in names]
if verb == "try":
    print("open:", *(name for name, s in zip(names, held) if s.connect_ex(name) == 0), end=".\n")
    sys.exit()
for name, s in zip(names, held):
    s.bind(name)
    if "datagram" not in name:
        s.listen()
print("bound", flush=True)
sys.stdin.read()
`

// Landlock is off with nesting, so on any kernel this tries what stands in for it on an older one.
func TestSocketsBoundAtLaunchAreClosedWithoutLandlock(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	testneed.Program(t, "unshare", "util-linux")
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		tool := u.WriteFile("sockets", socketTool)
		outside(u, "mkdir -p deep/er volume ~/shown ~/inner; ln -s project ~/link")
		u.Launch(u.WithDir("deep").Command(tool, "bind", u.Path("whole"), u.Path("datagram"), u.Path("granted"), "er/relative",
			u.Path("~/link/by-link"), u.Path("~/shown/read-only"), u.Path("new\nline"), u.Path("deep/temporary"), u.Path("deep/er/first"))).WaitFor("bound")
		outside(u, "mv deep/temporary deep/renamed; ln deep/er/first deep/er/second")
		u.Start("run", "--", tool, "bind", "of-a-sandbox").WaitFor("bound")
		u.Launch(u.Command("unshare", "-rmn", "sh", "-c", `mount --bind volume ~/inner && cd / && exec "$0" bind ~/inner/of-a-container`, tool)).WaitFor("bound")

		const try = `./sockets try granted whole datagram deep/er/relative by-link ~/shown/read-only new?line deep/renamed deep/er/second of-a-sandbox volume/of-a-container`
		const settings = `{"isolation": {"allowNestedNamespaces": true}, "filesystem": {"allowRead": ["~/shown"]}, "network": {%s}}`
		u.WriteSettings(fmt.Sprintf(settings, `"allowUnixSockets": ["granted"]`))
		inside(u, try+`; refused unshare -rm umount whole; refused mv whole moved; refused ln whole linked`).WantStdout("open: granted.")
		u.WriteSettings(fmt.Sprintf(settings, `"allowAllUnixSockets": true`))
		inside(u, try).WantStdout("open: granted whole datagram deep/er/relative by-link " + u.Path("~/shown/read-only") +
			" new\nline deep/renamed deep/er/second of-a-sandbox volume/of-a-container.")
	})
}

func TestARunCannotHideASocketFromTheNext(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("a/b/denied", secret)
		u.Launch(u.Command(u.WriteFile("sockets", socketTool), "bind", u.Path("a/b/live"), u.Mkdir("c/d")+"/live")).WaitFor("bound")
		u.WriteSettings(`{"isolation": {"allowNestedNamespaces": true}, "filesystem": {"denyRead": ["a/b/denied"]}}`)
		inside(u, `refused mv c moved; refused mv c/d c/moved; refused cat a/b/denied; touch c/d/new; chmod 0 c`)
		inside(u, `chmod 755 c || true; ./sockets try a/b/live c/d/live`).WantStdout("open:.")
		outside(u, `chmod 755 c; ./sockets try a/b/live c/d/live`).WantStdout("open: a/b/live c/d/live.")
	})
}

func TestFilesMoveIntoASocketsFolderWithoutLandlock(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("tmp/denied", secret)
		u.WriteSettings(`{"filesystem": {"denyRead": ["tmp/denied"]}}`)
		u.Launch(u.Command(u.WriteFile("sockets", socketTool), "bind", u.Mkdir("run/app")+"/live", u.Mkdir("tmp/app")+"/live")).WaitFor("bound")
		// Unlike mv, ln has no way round two file systems.
		script := `put file; ln file run/app/file; refused cat tmp/denied
			for folder in run run/app tmp/app; do refused mv $folder $folder.moved; done
			./sockets try run/app/live tmp/app/live`
		u.Exec("/proc/self/exe", append([]string{withoutLandlock, testnet.Binary(t)}, runArgs(script, []string{"-v"})...)...).
			WantStatus(0).WantStdout("open:.").WantStderr("has ABI 0")
	})
}

func TestASocketThatGoesDuringTheLaunchLeavesNothing(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	u := testnet.NewUser(t, testnet.Ordinary).WithBackend(testnet.Bwrap)
	bwrap, err := exec.LookPath("bwrap")
	testkit.Must(t, err)
	u.WriteSettings(`{"isolation": {"allowNestedNamespaces": true}}`)
	u.Launch(u.Command(u.WriteFile("sockets", socketTool), "bind", u.Path("live"), u.Path("alone"), u.Mkdir("folder")+"/socket")).WaitFor("bound")
	for _, gone := range []string{"alone", "folder"} {
		// It goes after the search, and before the mounts.
		wrapper := u.WriteFile("~/tools/bwrap", fmt.Sprintf("#!/bin/sh\ncase $* in *%[1]s*) rm -r %[1]s ;; esac\nexec %[2]s \"$@\"\n", u.Path(gone), bwrap))
		inside(u.WithEnv("PATH="+filepath.Dir(wrapper)+":"+os.Getenv("PATH")), "./sockets try live").WantStdout("open:.")
		outside(u, "[ ! -e "+gone+" ]; ./sockets try live").WantStdout("open: live.")
	}
}

func TestASocketThatNobodyHoldsCanBeReplaced(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	u := testnet.NewUser(t, testnet.Ordinary)
	u.Exec(u.WriteFile("sockets", socketTool), "bind", u.Path("stale")).WantStatus(0)
	u.Launch(u.Command("./sockets", "bind", u.Path("live"))).WaitFor("bound")
	u.WriteSettings(`{"isolation": {"allowNestedNamespaces": true}}`)
	inside(u, `rm stale; ./sockets bind stale; ./sockets try live`).WantStdout("bound", "open:.")
}

func TestASocketInAnotherUsersFolderDoesNotStopRoot(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	owner := testnet.NewUser(t, testnet.Ordinary)
	tool := owner.WriteFile("sockets", socketTool)
	outside(owner, "mkdir -m 700 private")
	owner.Launch(owner.Command(tool, "bind", owner.Path("private/socket"))).WaitFor("bound")
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		root := testnet.NewUser(t, testnet.Root).WithBackend(backend)
		root.WriteSettings(`{"isolation": {"allowNestedNamespaces": true}}`)
		inside(root, tool+" try "+owner.Path("private/socket"), "--read", owner.Project).WantStdout("open:.")
	}
}
