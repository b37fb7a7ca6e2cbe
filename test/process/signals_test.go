//go:build linux

package process_test

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const patience = time.Minute

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	signals := []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}
	// Under nohup, or in a script's background, children would inherit these as ignored.
	for _, each := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(each) {
			signal.Notify(make(chan os.Signal, 1), each)
		}
	}
	forEachLauncher(t, func(t *testing.T, u *testnet.User) {
		var traps string
		for _, each := range signals {
			traps += fmt.Sprintf("trap 'echo caught %d.' %[1]d; ", each)

			untrapped := u.Start(shell("ulimit -c 0; echo ready; exec sleep 600")...)
			untrapped.WaitFor("ready")
			must(t, untrapped.Signal(each))
			untrapped.Wait().WantStatus(128 + int(each))
		}
		// A trap that comes just before wait blocks is not lost, as it would be before read.
		trapping := u.Start(shell(traps + "ulimit -c 0; echo ready; while :; do sleep 600 & wait; done")...)
		trapping.WaitFor("ready")
		for _, each := range signals {
			must(t, trapping.Signal(each))
			trapping.WaitFor(fmt.Sprintf("caught %d.", each))
		}
	})
}

func TestARunStopsAndContinuesWithItsCommand(t *testing.T) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, u *testnet.User) {
		run := u.Start(shell("echo ready; read line; kill -STOP $$; echo woken")...)
		run.WaitFor("ready")
		testkit.Eventually(t, "the launch is over", func() bool { return catches(run.Pid, unix.SIGTSTP) })
		family := descendants(run.Pid)
		command := family[len(family)-1]
		for range 2 {
			must(t, run.Signal(unix.SIGTSTP))
			testkit.Eventually(t, "both stop", func() bool { return isStopped(run.Pid) && isStopped(command) })
			must(t, run.Signal(unix.SIGCONT))
			testkit.Eventually(t, "both continue", func() bool { return !isStopped(run.Pid) && !isStopped(command) })
		}
		must(t, run.Stdin.Close())
		testkit.Eventually(t, "the command stops itself", func() bool { return isStopped(command) })
		must(t, run.Signal(unix.SIGCONT))
		run.Wait().WantStatus(0).WantStdout("woken")
	})
}

func TestNoProcessOutlivesTheRun(t *testing.T) {
	t.Parallel()
	const daemons = `trap '' HUP INT; (trap '' TERM; setsid sh -c 'sleep 600 & echo detached; exec sleep 600 >/dev/null 2>&1' &); sleep 600 & echo ready; read line`
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		for ending, c := range map[string]struct {
			end    func(*testnet.Process) error
			status int
			grace  time.Duration // egressbox cannot wait for them once it is dead
		}{
			"the command's exit": {func(p *testnet.Process) error { return p.Stdin.Close() }, 1, 0},
			"SIGTERM":            {func(p *testnet.Process) error { return p.Signal(unix.SIGTERM) }, 143, 0},
			"SIGKILL":            {func(p *testnet.Process) error { return p.Kill() }, 137, patience},
		} {
			run := u.Start(shell(daemons)...)
			run.WaitFor("ready")
			run.WaitFor("detached")
			var handles []int
			for _, pid := range descendants(run.Pid) {
				handle, err := unix.PidfdOpen(pid, 0)
				must(t, err)
				t.Cleanup(func() { unix.Close(handle) })
				handles = append(handles, handle)
			}
			if len(handles) < 5 {
				t.Fatalf("init, the shell and three sleeps should run, but there are %d processes", len(handles))
			}
			must(t, c.end(run))
			run.Wait().WantStatus(c.status)
			for _, handle := range handles {
				if !endsWithin(handle, c.grace) {
					t.Fatalf("a process outlived %s", ending)
				}
			}
		}
	})
}

func endsWithin(pidfd int, limit time.Duration) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return ready == 1
		}
	}
}

// stat returns a process's state and parent, or zeros if it is gone.
func stat(pid int) (state string, parent int) {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, fields, _ := strings.Cut(string(content), ") ")
	_, _ = fmt.Sscan(fields, &state, &parent)
	return state, parent
}

func isStopped(pid int) bool {
	state, _ := stat(pid)
	return state == "T"
}

func catches(pid int, signal unix.Signal) bool {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, field, _ := strings.Cut(string(content), "SigCgt:")
	var mask uint64
	_, _ = fmt.Sscanf(field, "%x", &mask)
	return mask&(1<<(signal-1)) != 0
}

// descendants lists each process after its parent.
func descendants(root int) []int {
	children := map[int][]int{}
	folders, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if state, parent := stat(pid); state != "Z" {
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}
