package sandbox

import (
	"bufio"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func TestEachKindOfMount(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		dir := realTempDir(t)
		for _, name := range []string{"kept/file", "folder/file", "secret"} {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
			must(t, os.WriteFile(filepath.Join(dir, name), []byte("text\n"), 0o644))
		}
		plan := shellPlan(`exec 2>/dev/null; cd /work
			try() { if eval "$1" >/dev/null; then echo "yes $1"; else echo "no $1"; fi; }
			try 'touch new'; try 'cat kept/file'; try 'touch kept/new'; try 'cat secret'; try 'ls folder'
			try 'touch /new'; try 'touch /tmp/new'; try 'echo >/made/file'; try 'mv kept moved'; cat /made/link; hostname`,
			Mount{Kind: Writable, Path: "/work", Source: dir},
			Mount{Kind: ReadOnly, Path: "/work/kept", Source: dir + "/kept"},
			Mount{Kind: HiddenFile, Path: "/work/secret"},
			Mount{Kind: HiddenFolder, Path: "/work/folder"},
			Mount{Kind: Generated, Path: "/made/file", Content: []byte("generated\n")},
			Mount{Kind: Symlink, Path: "/made/link", Source: "file"})
		_, output := begin(t, plan, Options{Backend: backend})
		wantOutput(t, output, "yes touch new\nyes cat kept/file\nno touch kept/new\nno cat secret\nno ls folder\n"+
			"no touch /new\nyes touch /tmp/new\nno echo >/made/file\nno mv kept moved\ngenerated\nbox")
	})
}

func TestALinkSwappedInStopsTheLaunch(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		link := realTempDir(t) + "/link"
		must(t, os.Symlink(realTempDir(t), link))
		_, err := Start(shellPlan("true", Mount{Kind: Writable, Path: "/work", Source: link}), Options{Backend: backend})
		if err == nil || !strings.Contains(err.Error(), "has become a link") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheCommandHoldsNoPrivilege(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		// Left open across exec, as a caller's would be.
		leaked, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
		must(t, err)
		defer syscall.Close(leaked)
		box, output := begin(t, shellPlan(`exec 2>/dev/null
			grep -hE '^(Cap(Inh|Prm|Eff|Bnd|Amb))' /proc/self/status | cut -f2 | sort -u
			grep -h '^CapPrm' /proc/1/task/*/status | cut -f2 | sort -u
			grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | cut -f2
			ls /proc/self/fd | xargs
			readlink /proc/1/fd/3 || echo init is closed
			test -w /proc/sys/kernel/hostname || echo sysctls are read-only
			chmod --reference=/dev/null /dev/null || echo nodes are read-only
			kill -TERM 1; kill -QUIT 1; unshare -U true || echo no nesting`), Options{Backend: backend})
		wantOutput(t, output, "0000000000000000\n0000000000000000\n1\n2\n0 1 2 3\n"+
			"init is closed\nsysctls are read-only\nnodes are read-only\nno nesting")
		if status := box.Wait(); status != 0 {
			t.Errorf("status %d", status)
		}
	})
}

func TestNestedSandboxesWorkWhenAllowed(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		plan := shellPlan("unshare --user --mount --net --propagation unchanged true && echo nested")
		plan.NestedNamespaces = true
		box, output := begin(t, plan, Options{Backend: backend})
		wantOutput(t, output, "nested")
		if len(box.Gaps) != 1 || box.Gaps[0].Layer != LayerSockets {
			t.Errorf("gaps: %v", box.Gaps)
		}
	})
}

func TestOnlyGrantedSocketsConnect(t *testing.T) {
	testneed.Program(t, "/usr/bin/python3", "python3")
	eachBackend(t, func(t *testing.T, backend Backend) {
		dir := realTempDir(t)
		for _, name := range []string{"granted", "other"} {
			listener, err := net.Listen("unix", filepath.Join(dir, name))
			must(t, err)
			defer listener.Close()
		}
		plan := shellPlan(`python3 -c 'if 1:
			import socket
			own = socket.socket(socket.AF_UNIX); own.bind("/tmp/own"); own.listen()
			print(*(socket.socket(socket.AF_UNIX).connect_ex(p) == 0 for p in ["/s/granted", "/s/other", "/tmp/own"]))'`,
			Mount{Kind: ReadOnly, Path: "/s", Source: dir})
		plan.Sockets = []string{"/s/granted"}
		// Landlock is off with nesting, as on an older kernel.
		for _, plan.NestedNamespaces = range []bool{false, true} {
			_, output := begin(t, plan, Options{Backend: backend})
			wantOutput(t, output, "True False True")
		}
	})
}

func TestStatusesAndSignals(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		for script, want := range map[string]int{"exit 0": 0, "exit 42": 42, "kill -KILL $$": 137} {
			if box, _ := begin(t, shellPlan(script), Options{Backend: backend}); box.Wait() != want {
				t.Errorf("%s: status %d, want %d", script, box.Wait(), want)
			}
		}
		box, output := begin(t, shellPlan("trap 'exit 7' USR1; sleep 600 & echo ready; kill -STOP $$; wait"), Options{Backend: backend})
		lines := bufio.NewReader(output)
		_, err := lines.ReadString('\n')
		must(t, err)
		<-box.Stopped()
		must(t, box.Signal(syscall.SIGUSR1))
		must(t, box.Signal(syscall.SIGCONT))
		if status := box.Wait(); status != 7 {
			t.Errorf("status %d, want 7", status)
		}
		// The output ends only once the background sleep is gone.
		wantOutput(t, lines, "")
	})
}

func TestACommandThatCannotStart(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		for command, want := range map[string]error{"no-such-program": ErrNotFound, "/no/such": ErrNotFound, "/etc/passwd": ErrNotExecutable, "/etc": ErrNotExecutable} {
			plan := shellPlan("")
			plan.Command = []string{command}
			if _, err := Start(plan, Options{Backend: backend}); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", command, err, want)
			}
		}
	})
}

func TestAFolderIsNoStandardStream(t *testing.T) {
	folder, err := os.Open(t.TempDir())
	must(t, err)
	defer folder.Close()
	if _, err := Start(shellPlan("true"), Options{Stdin: folder}); err == nil || !strings.Contains(err.Error(), "folder") {
		t.Errorf("got %v", err)
	}
}

func TestAutoPassesOverAnUntrustedBwrap(t *testing.T) {
	testneed.Program(t, "bwrap", "bubblewrap")
	for untrusted, want := range map[bool]Backend{false: Bwrap, true: Builtin} {
		box, _ := begin(t, shellPlan("true"), Options{Untrusted: func(string) bool { return untrusted }})
		if box.Backend != want {
			t.Errorf("untrusted %v: got %s, want %s", untrusted, box.Backend, want)
		}
	}
}
