//go:build linux

package workspace

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// onDisk is for a test in which the host works beside the run. There, inode numbers are reused.
func onDisk(t *testing.T) *testnet.User {
	t.Helper()
	t.Parallel()
	return testnet.NewUserOnDisk(t, testnet.Ordinary)
}

// withDeniedFiles makes a repository in which the branch "other" has another conf/.env.
func withDeniedFiles(t *testing.T, u *testnet.User) {
	t.Helper()
	u.WriteFile("conf/.env", "old\n")
	u.WriteFile("my keys/key", "old\n")
	makeRepository(t, u)
	outside(u, `git switch -qc other; echo `+secret+` >conf/.env; git commit -qam other; git switch -q main`)
	u.WriteSettings(`{"filesystem": {"denyRead": ["conf/.env", "my keys"], "denyWrite": ["src/code"]}}`)
}

func TestABranchSwitchOnTheHostEndsAMaskAndSoTheRun(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		withDeniedFiles(t, u)
		process := paused(u, "pause; cat conf/.env")
		outside(u, "git checkout -q other")
		process.Wait().WantStatus(137).WantStderr(u.Path("conf/.env") + " was replaced").WantAbsent(secret)
	})
}

func TestEveryWayToReplaceADeniedPathStopsTheRun(t *testing.T) {
	for script, path := range map[string]string{
		"sed -i s/old/new/ conf/.env":                     "conf/.env",
		"mv conf/.env conf/.env~; echo new >conf/.env":    "conf/.env",
		"mv conf old; mkdir conf; echo new >conf/.env":    "conf/.env",
		"rm -r 'my keys'; mkdir 'my keys'":                "my keys",
		"mv 'my keys' ../elsewhere; mkdir 'my keys'":      "my keys",
		"cp src/code copy; rm src/code; mv copy src/code": "src/code",
	} {
		t.Run(script, func(t *testing.T) {
			u := onDisk(t)
			withDeniedFiles(t, u)
			process := paused(u, "pause")
			outside(u, script)
			process.Wait().WantStatus(137).WantStderr(u.Path(path) + " was replaced")
		})
	}
}

func TestADeniedFileRestsOnTheProtectedFolderAroundIt(t *testing.T) {
	u := onDisk(t)
	u.WriteFile("folder/file", "")
	u.WriteSettings(`{"isolation": {"protected": ["folder"]}, "filesystem": {"denyWrite": ["folder/file"]}}`)
	process := paused(u, "pause")
	outside(u, "mv folder old; mkdir folder")
	process.Wait().WantStatus(137).WantStderr(u.Path("folder") + " was replaced")
}

func TestWorkThatLeavesAMaskInPlaceDoesNotStopTheRun(t *testing.T) {
	u := onDisk(t)
	withDeniedFiles(t, u)
	process := paused(u, `mkdir other; put other/.env; mv other/.env other/conf; pause; refused cat conf/.env; refused ls 'my keys'; refused put src/code`)
	outside(u, `echo `+secret+` | tee -a conf/.env src/code >'my keys/new'; sed -i s/old/new/ 'my keys/key'; put conf/x; mv conf/x conf/y; git commit -qam more; git gc -q`)
	wantEqual(t, "standard error", resume(t, process).WantStatus(0).WantAbsent(secret).Stderr, "")
}

func TestWhatAMountCannotHoldIsToldWhenItHappens(t *testing.T) {
	u := onDisk(t)
	u.WriteFile("Makefile", "")
	u.WriteFile("renamed", "")
	u.WriteSettings(`{"isolation": {"protected": ["Makefile", "renamed"]}, "filesystem": {"denyRead": [".env"]}}`)
	process := paused(u, "pause", "-q")
	outside(u, "put new; mv new Makefile; mv renamed backup; put .env; mkdir .egressbox")
	for _, line := range []string{"Makefile was replaced", "renamed was replaced", ".env appeared", ".egressbox appeared"} {
		process.WaitFor(line)
	}
	if told := resume(t, process).WantStatus(0).Stderr; strings.Count(told, "\n") != 4 {
		t.Errorf("want each told once:\n%s", told)
	}
}

// states returns the state letter of each process that has a word among its arguments.
func states(word string) (letters string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		args, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err == nil && strings.Contains(string(args), "\x00"+word+"\x00") {
			letters += strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[0]
		}
	}
	return letters
}

func TestSuspendingARunSuspendsTheWholeSandbox(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		withDeniedFiles(t, u)
		running, stopped := u.Home+"-running", u.Home+"-stopped"
		process := paused(u, fmt.Sprintf(`mkfifo /tmp/idle; setsid sh -c 'read _ </tmp/idle' %s & setsid sh -c 'kill -STOP $$' %s & pause`, running, stopped))
		want := func(first, second string) {
			t.Helper()
			testkit.Eventually(t, "the states "+first+second, func() bool { return states(running) == first && states(stopped) == second })
		}
		want("S", "T")
		suspend := func() {
			testkit.Must(t, process.Signal(syscall.SIGTSTP))
			want("T", "T")
			testkit.Eventually(t, "egressbox to stop", func() bool {
				stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))
				return strings.Contains(string(stat), ") T ")
			})
		}
		suspend()
		testkit.Must(t, process.Signal(syscall.SIGCONT))
		want("S", "T")

		suspend()
		outside(u, "git checkout -q other")
		want("", "")
		testkit.Must(t, process.Signal(syscall.SIGCONT))
		process.Wait().WantStatus(137).WantStderr(".env was replaced")
	})
}

func TestAMaskIsWatchedWhileEgressboxItselfIsStopped(t *testing.T) {
	u := onDisk(t)
	withDeniedFiles(t, u)
	process := paused(u, `sh -c 'sleep 600; :' `+u.Home+`-child & pause`)
	testkit.Eventually(t, "the child", func() bool { return states(u.Home+"-child") != "" })
	testkit.Must(t, process.Signal(syscall.SIGSTOP))
	outside(u, "git checkout -q other")
	testkit.Eventually(t, "the child's end", func() bool { return states(u.Home+"-child") == "" })
	testkit.Must(t, process.Signal(syscall.SIGCONT))
	process.Wait().WantStatus(137).WantStderr(".env was replaced")
}
