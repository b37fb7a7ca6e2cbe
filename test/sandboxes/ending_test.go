//go:build linux

package sandboxes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func names(t *testing.T, folder string) string {
	t.Helper()
	entries, err := os.ReadDir(folder)
	must(t, err)
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return strings.Join(found, " ")
}

const shortIdle = 200 * time.Millisecond

// startBusy starts a sandbox and a script in it. Where the machine is too slow for that, it lengthens the idle time.
func startBusy(t *testing.T, u *testnet.User, idle *time.Duration, script string) (box, *testnet.Process) {
	t.Helper()
	for ; ; *idle *= 2 {
		b := start(t, u, "--idle", idle.String())
		running := u.Start(b.args(script)...)
		testkit.Eventually(t, "the script", func() bool { return running.Stdout() != "" || !isAlive(running.Pid) })
		if running.Stdout() != "" {
			return b, running
		} else if *idle > 10*time.Second {
			t.Fatal(running.Wait())
		}
		testkit.Eventually(t, "its end", func() bool { return !b.isListed() })
	}
}

func TestEveryEndLeavesNothing(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		for _, ending := range []string{"stop", "SIGTERM", "idle", "SIGKILL"} {
			idle := time.Hour
			if ending == "idle" {
				idle = shortIdle
			}
			b, running := startBusy(t, u, &idle, "echo lost >~/work.txt; setsid sleep 600 >/dev/null 2>&1 & echo ready; read line")
			processes := family(b.owner())
			if len(processes) < 4 {
				t.Fatalf("%s: only %v are there", ending, processes)
			}
			status, lastWords := 137, ""
			switch ending {
			case "stop":
				lastWords = b.stop().Stderr
				same(t, slices.ContainsFunc(processes[1:], isAlive), false)
			case "SIGTERM":
				must(t, syscall.Kill(processes[0], syscall.SIGTERM))
			case "idle":
				fmt.Fprintln(running.Stdin)
				status = 0
			case "SIGKILL":
				must(t, syscall.Kill(processes[0], syscall.SIGKILL))
				status = 125
			}
			lastWords += running.Wait().WantStatus(status).Stderr
			awaitGone(t, processes...)
			lastWords += u.Run("ps").WantStatus(0).Stderr
			if ending != "SIGKILL" && !strings.Contains(lastWords, "thrown away with the sandbox: ~/work.txt") {
				t.Errorf("%s: the clean-up said %q", ending, lastWords)
			}
			same(t, names(t, u.Path(registry)), "lock")
			same(t, names(t, u.Project), "")
			if mounts := u.ReadFile("/proc/self/mountinfo"); strings.Contains(mounts, u.Project) {
				t.Errorf("%s: a mount is left:\n%s", ending, mounts)
			}
		}
	})
}

func TestASandboxIsNotIdleWhileACommandRuns(t *testing.T) {
	t.Parallel()
	idle := shortIdle
	b, running := startBusy(t, newUser(t), &idle, "echo ready; read time; sleep $time")
	owner := b.owner()
	b.sh("true").WantStatus(0)
	fmt.Fprintln(running.Stdin, 2*idle.Seconds())
	running.Wait().WantStatus(0)
	awaitGone(t, owner)
}

func TestAnAttachedSandboxEndsWithItsInput(t *testing.T) {
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		h := launchHost(t, u, "start", "--attached")
		b := box{t, u, h.next("started").Run}
		running := b.begin(forever)
		processes := family(h.Pid)
		// Stopped, it would guard nothing.
		must(t, h.Signal(syscall.SIGTSTP))
		b.sh("true").WantStatus(0)
		h.Stdin.Close()
		same(t, h.Wait().WantStatus(0).Stdout, b.id+"\n")
		running.Wait().WantStatus(137)
		awaitGone(t, processes...)
	})
}

func TestTheLastNoticesOutliveAHostApp(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	u := newUser(t)
	u.Exec("python3", "-c", `if True:
		import subprocess as s
		owner = s.Popen(["egressbox", "start", "--attached", "--name", "work"], stdin=s.PIPE, stdout=s.PIPE, stderr=s.PIPE)
		owner.stdout.readline()
		s.run(["egressbox", "exec", "work", "touch", ".envrc"], check=True)
		owner.stderr.close()
		owner.stdin.close()
		exit(owner.wait())`).WantStatus(0)
	u.Run("ps").WantStderr("from the sandbox work, which has ended: files that your tools run or obey unasked were made")
	u.Run("ps").WantAbsent(".envrc")
}

func TestTheNextCommandCleansUpAfterAKilledOwner(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	u := newUser(t)
	u.Exec("git", "init", "-q").WantStatus(0)
	for _, next := range [][]string{{"ps"}, {"exec", "work", "true"}, {"stop", "work"}, {"run", "true"}} {
		owner := start(t, u, "--name", "work", "--git-write").owner()
		processes := family(owner)
		plant := func() { u.Exec("git", "config", "core.fsmonitor", "planted").WantStatus(0) }
		isPlanted := func() bool { return strings.Contains(u.ReadFile(".git/config"), "planted") }
		plant()
		testkit.Eventually(t, "the live owner to take it out", func() bool { return !isPlanted() && !u.Exists(".git/config.lock") })
		must(t, syscall.Kill(owner, syscall.SIGSTOP))
		awaitStopped(t, owner)
		plant()
		must(t, syscall.Kill(owner, syscall.SIGKILL))
		awaitGone(t, processes...)
		result := u.Run(next...).WantStderr("after an earlier run that was killed")
		if slices.Contains(next, "work") {
			result.WantStatus(125).WantStderr(`"work" is gone, because its process was killed`)
		}
		same(t, isPlanted(), false)
		same(t, names(t, u.Path(registry)), "lock")
	}
}

func TestNamesThatLeadNowhereOrToTwo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, args := range [][]string{{"exec", "work", "true"}, {"stop", "work"}, {"publish", "work", "3000"}, {"exec", "", "true"}} {
		u.Run(args...).WantStatus(125).WantStderr("there is no live sandbox")
	}
	u.Run("start", "--allow", "bad host").WantStatus(125).WantStderr("bad rule")
	u.Run("start", "--name", "\x1b[2J").WantStatus(125).WantAbsent("\x1b")

	var rivals []*testnet.Process
	for range 4 {
		rivals = append(rivals, u.Start("start", "--name", "work"))
	}
	for _, rival := range rivals {
		if result := rival.Wait(); result.Status != 0 {
			result.WantStatus(125).WantStderr(`the name "work" is in use`)
		}
	}
	alive := list(t, u)
	if len(alive) != 1 {
		t.Fatalf("live are %+v", alive)
	}
	b, _ := startRun(t, u, "--name", "work")
	u.Run("exec", "work", "true").WantStatus(125).WantStderr(b.id, alive[0].ID)
	u.Run("stop", "absent", alive[0].ID).WantStatus(125)
	u.Run("exec", "work", "true").WantStatus(0)
}

func TestStopEndsARunEvenIfItIsSuspended(t *testing.T) {
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		b, run := startRun(t, u)
		beside := b.begin("echo ready; read line; echo went on")
		suspend := func() {
			must(t, run.Signal(syscall.SIGTSTP))
			awaitStopped(t, run.Pid)
		}
		suspend()
		same(t, b.isListed(), true)
		must(t, run.Signal(syscall.SIGCONT))
		fmt.Fprintln(beside.Stdin)
		beside.Wait().WantStatus(0).WantStdout("went on")

		suspend()
		processes := family(run.Pid)
		b.stop()
		run.Wait().WantStatus(137).WantStderr("ended by egressbox stop")
		awaitGone(t, processes...)
	})
}

func TestAFallenMaskEndsALiveSandboxAndSaysWhy(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		const cause = ".env was replaced or removed on the host"
		u.WriteSettings(`{"filesystem": {"denyRead": [".env"]}}`)
		replace := func(name string) { must(t, os.Rename(u.WriteFile("new", "secret"), u.Path(name))) }
		replace(".env")

		b := start(t, u)
		replace("other")
		b.sh("cat other").WantStatus(0)
		running := b.begin("cat .env; "+forever, "--report", u.Path("~/report"))
		replace(".env")
		same(t, strings.Count(running.Wait().WantStatus(137).WantAbsent("secret").Stderr, cause), 1)
		same(t, strings.Contains(readReport(t, u, "~/report").Error, cause), true)

		unwatched := start(t, u)
		owner := unwatched.owner()
		replace(".env")
		awaitGone(t, owner)
		unwatched.sh("cat .env").WantStatus(125).WantStderr(cause, "has ended")
	})
}

func TestANoticeWaitsForTheNextCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.WriteSettings("{}")
	b := start(t, u)
	u.WriteSettings("{broken")
	testkit.Eventually(t, "the notice", func() bool {
		return strings.Contains(u.ReadFile(registry+"/"+b.id+".json"), filepath.Base(u.SettingsFile))
	})
	b.sh("true").WantStatus(0).WantStderr(u.SettingsFile)
	same(t, b.sh("true").WantStatus(0).Stderr, "")
}

func TestNoSandboxReachesAnother(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		state := u.Mkdir("~/elsewhere")
		there := u.WithEnv("XDG_STATE_HOME=" + state)
		near, far := start(t, u, "--name", "victim"), start(t, there, "--name", "victim")
		program := testnet.Binary(t)
		b := start(t, u, "--read", program, "--write", state, "--write", u.Mkdir("~/.local"))

		b.sh("ls -A " + u.Path(registry)).WantAbsent(near.id)
		b.sh(program + " ps").WantAbsent("victim")
		for _, call := range []string{" exec victim touch reached", " stop victim", " publish victim 0:3000"} {
			b.sh(program + call).WantStatus(125)
			b.sh("XDG_STATE_HOME=" + state + " " + program + call).WantStatus(125)
		}
		same(t, u.Exists("reached"), false)

		// Nor does leave to connect to the very socket help.
		u.WriteSettings(`{"network": {"allowAllUnixSockets": true}}`)
		granted := start(t, u, "--read", program, "--write", state, "--env", "XDG_STATE_HOME="+state)
		for _, call := range []string{" exec victim touch reached", " stop victim"} {
			granted.sh(program + call).WantStatus(125).WantStderr("the call comes from a sandbox")
		}
		near.sh("test ! -e reached").WantStatus(0)
		far.sh("touch reached").WantStatus(0)
	})
}
