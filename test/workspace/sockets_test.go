//go:build linux

package workspace

import (
	"strings"
	"testing"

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
		const list = `test -S agent.sock; SSH_AUTH_SOCK=$PWD/agent.sock ssh-add -l || echo closed`
		// An older kernel cannot close it, and then the run must say so.
		if got := inside(u, list, "-v"); !strings.Contains(got.Stderr, "Unix sockets in readable folders are open") {
			got.WantStdout("closed").WantAbsent("held-by-agent")
		}
		for _, grant := range []string{`"allowUnixSockets": ["agent.sock"]`, `"allowAllUnixSockets": true`} {
			u.WriteSettings(`{"network": {` + grant + `}}`)
			inside(u, list).WantStdout("held-by-agent")
		}
	})
}
