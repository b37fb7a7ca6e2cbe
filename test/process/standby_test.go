//go:build linux

package process_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// launchersOf returns the command lines of a run's children that are, or will become, a sandbox's init.
func launchersOf(run *testnet.Process) map[string]string {
	found := map[string]string{}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", run.Pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread or a child may have ended
		for child := range strings.FieldsSeq(string(children)) {
			if words, _ := os.ReadFile("/proc/" + child + "/cmdline"); strings.Contains(string(words), "egressbox-sandbox-init") {
				found[child] = strings.ReplaceAll(string(words), "\x00", " ")
			}
		}
	}
	return found
}

// startHeld starts a run that reads a secret from a pipe, and so waits between its plan and its sandbox. It returns the launcher that waits too.
func startHeld(t *testing.T, u *testnet.User, backend, script string) (run *testnet.Process, launcher string, release func()) {
	testneed.Program(t, "bwrap", "bubblewrap")
	pipe := u.Path("~/secret")
	must(t, unix.Mkfifo(pipe, 0o644))
	u.WriteSettings(fmt.Sprintf(`{"credentials": [{"env": "TOKEN", "hosts": ["api.test"], "from": {"command": ["cat", %q]}}]}`, pipe))
	run = u.Start("run", "--backend", backend, "-c", script)
	secret, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	must(t, err)
	t.Cleanup(func() { secret.Close() })
	testkit.Eventually(t, "a launcher waits", func() bool {
		for launcher = range launchersOf(run) {
			return true
		}
		return false
	})
	return run, launcher, func() {
		_, err := secret.WriteString("a-long-enough-secret\n")
		must(t, err)
		must(t, secret.Close())
	}
}

func TestTheLauncherThatWaitsIsUsedOrEnds(t *testing.T) {
	for _, backend := range []string{"bwrap", "builtin"} {
		t.Run(backend+"/used", func(t *testing.T) {
			t.Parallel()
			run, launcher, release := startHeld(t, testnet.NewUser(t, testnet.Ordinary), backend, "cat /etc/hosts; echo ready; read x")
			release()
			run.WaitFor("ready")
			if now := launchersOf(run); len(now) != 1 || now[launcher] == "" || !strings.Contains(run.Stdout(), "egressbox") {
				t.Errorf("%s waited, and now there are %v, with these hosts:\n%s", launcher, now, run.Stdout())
			}
		})
		t.Run(backend+"/killed", func(t *testing.T) {
			t.Parallel()
			u := testnet.NewUser(t, testnet.Ordinary)
			run, launcher, _ := startHeld(t, u, backend, "touch ran")
			must(t, run.Kill())
			testkit.Eventually(t, "the launcher has ended", func() bool {
				words, _ := os.ReadFile("/proc/" + launcher + "/cmdline")
				return len(words) == 0
			})
			if u.Exists("ran") {
				t.Error("the command ran")
			}
		})
	}
}

func TestAMountMadeWhileTheLauncherWaitsIsSeen(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	folder := u.Mkdir("disk")
	run, _, release := startHeld(t, u, "builtin", "cat disk/file")
	must(t, unix.Mount("tmpfs", folder, "tmpfs", 0, ""))
	t.Cleanup(func() { must(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	u.WriteFile("disk/file", "on the new disk")
	release()
	run.Wait().WantStatus(0).WantStdout("on the new disk")
}

func TestAWrongGuessLeavesNoLauncher(t *testing.T) {
	t.Parallel()
	for backend, want := range map[string][]string{"builtin": {"/proc/self/exe egressbox-sandbox-init "}, "app": nil} {
		u := testnet.NewUser(t, testnet.Ordinary)
		u.WriteSettings(`{"isolation": {"backend": "` + backend + `"}}`)
		run := u.Start(shell("echo ready; read x")...)
		run.WaitFor("ready")
		testkit.EventuallySucceeds(t, func() error {
			if got := slices.Collect(maps.Values(launchersOf(run))); !slices.Equal(got, want) {
				return fmt.Errorf("under %s the launchers are %q", backend, got)
			}
			return nil
		})
	}
}

// A sandbox of root's could have replaced the system's bwrap, and only the record can tell.
func TestRootStartsNoBwrapOnAGuess(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "bwrap", "bubblewrap")
	run := testnet.NewUser(t, testnet.Root).Start(shell("echo ready; read x")...)
	run.WaitFor("ready")
	if got := slices.Collect(maps.Values(launchersOf(run))); len(got) != 1 || !strings.Contains(got[0], "--unshare-net") {
		t.Errorf("the launchers are %q", got)
	}
}
