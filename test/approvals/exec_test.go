//go:build linux

package approvals_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

// openSandbox gives the window's shell a live sandbox as $box.
func openSandbox(t *testing.T, u *testnet.User) *windowtest.Window {
	w := windowtest.Open(t, u)
	w.Enter("box=$(egressbox start --name work)")
	w.Finish(0)
	t.Cleanup(func() { u.Run("stop", "work") })
	return w
}

func TestExecOnATerminal(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for name, scenario := range execScenarios {
		cases[name] = func(t *testing.T) { scenario(t, newUser(t)) }
	}
	for backend, account := range map[testnet.Backend]testnet.Account{testnet.Bwrap: testnet.Root, testnet.Builtin: testnet.Ordinary, "app": testnet.Ordinary} {
		cases["a shell inside/"+string(backend)] = func(t *testing.T) {
			checkShellInside(t, openSandbox(t, testnet.NewUser(t, account).WithBackend(backend)), "exec $box")
		}
	}
	together(t, cases)
}

var execScenarios = map[string]func(*testing.T, *testnet.User){
	"Ctrl-Z stops one command, and Ctrl-C ends it": func(t *testing.T, u *testnet.User) {
		w := openSandbox(t, u)
		w.Enter(`egressbox exec $box -- sh -c 'echo running; read line; echo "<$line>"; exec sleep 600'`)
		w.Await(`\nrunning$`)
		w.Press("C-z")
		w.Finish(128 + int(syscall.SIGSTOP))
		// It can answer nothing now, so no question waits for it.
		u.Run("exec", "work", "--", "curl", "-fsS", testnet.NewHost(t).Name).WantStatus(22).WantStderr("(not_listed)")
		w.Enter("fg")
		w.Await(`sleep 600'$`)
		w.Enter("typed")
		w.Await(`<typed>$`)
		w.Press("C-c")
		w.Finish(130)
	},
	"a background process outlives its terminal": func(t *testing.T, u *testnet.User) {
		w := openSandbox(t, u)
		w.Enter(`egressbox exec $box -- sh -c 'mkfifo /tmp/go /tmp/done; (read a </tmp/go; seq 100000 && echo alive >/tmp/done) &'`)
		w.Finish(0)
		u.Run("exec", "work", "--", "sh", "-c", "echo >/tmp/go; cat /tmp/done").WantStatus(0).WantStdout("alive")
	},
	"a timeout restores the terminal": func(t *testing.T, u *testnet.User) {
		w := openSandbox(t, u)
		w.Enter(`stty -g >before; egressbox exec --timeout 1s $box -- sh -c 'stty raw -echo; sleep 600'; [ $? = 124 ] && stty -g | cmp before`)
		contains(t, w.Finish(0), "was killed after")
	},
	"another command's question is asked here": func(t *testing.T, u *testnet.User) {
		w, host := openSandbox(t, u), testnet.NewHost(t).Web()
		w.Enter(`egressbox exec $box -- sh -c 'echo running; exec sleep 600'`)
		w.Await(`\nrunning$`)
		other := u.Start("exec", "work", "--", "curl", "-fsS", host.Name)
		w.AwaitCard("Host     " + host.Address(80))
		host.WantUntouched()
		w.Press("y")
		other.Wait().WantStatus(0).WantStdout(testnet.Greeting)
	},
	"a dangerous command": func(t *testing.T, u *testnet.User) {
		w := openSandbox(t, u)
		u.WriteFile("build/file", "")
		for _, try := range []struct {
			key    string
			status int
		}{{"C-c", 130}, {"y", 0}} {
			w.Enter(`egressbox exec $box -c 'rm -rf build'`)
			w.AwaitCard("Run this dangerous command?")
			w.Press(try.key)
			if w.Finish(try.status); u.Exists("build") == (try.key == "y") {
				t.Errorf("the key %s had the wrong effect", try.key)
			}
		}
	},
	"the terminal of a tool outside is out of the sandbox's reach": func(t *testing.T, u *testnet.User) {
		u.WriteSettings(`{"commands": {"rules": [{"prefix": ["tail"], "decision": "allow", "outside": true}]}}`)
		u.WriteFile("notes", "running\n")
		w := openSandbox(t, u)
		for _, command := range []string{"tail -f notes", "cat notes -"} {
			isInside := command == "cat notes -"
			w.Enter("egressbox exec $box " + command)
			w.Await(`\nrunning$`)
			if terminals := u.Run("exec", "work", "ls", "/dev/pts").WantStatus(0).Stdout; (terminals != "ptmx\n") != isInside {
				t.Errorf("beside %s the sandbox has %q", command, terminals)
			}
			w.Press("C-c")
			w.Finish(130)
		}
	},
	"a shell beside a run that is suspended goes on afterwards": func(t *testing.T, u *testnet.User) {
		run := u.Start("run", "--name", "agent", "--", "sh", "-c", "echo ready; read line")
		run.WaitFor("ready")
		w := windowtest.Open(t, u)
		w.Enter(`egressbox exec agent -- sh -c 'echo running; read line; echo "<$line>"'`)
		w.Await(`\nrunning$`)
		// The command's own stop is seen only some of the time.
		for range 20 {
			must(t, run.Signal(syscall.SIGTSTP))
			awaitSuspended(t, u, run.Pid)
			must(t, run.Signal(syscall.SIGCONT))
			u.Run("exec", "agent", "true").WantStatus(0)
		}
		w.Enter("typed")
		if screen := w.Finish(0); !strings.Contains(screen, "<typed>") {
			t.Errorf("the screen shows:\n%s", screen)
		}
	},
}

func awaitSuspended(t *testing.T, u *testnet.User, pid int) {
	testkit.Eventually(t, "the run to stop", func() bool { return strings.Contains(u.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)), ") T ") })
}
