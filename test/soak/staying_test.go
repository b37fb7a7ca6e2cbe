//go:build soak && linux

package soak

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// startStaying returns a sandbox named work, in which the agent is one command, and its owner.
func startStaying(t *testing.T, u *testnet.User) (b *box, owner *testnet.Process) {
	t.Helper()
	b, flags, agent := newBox(t, u)
	owner = u.Start(slices.Concat([]string{"start", "--attached", "--name", "work"}, flags)...)
	line := owner.WaitFor("/metrics")
	testkit.Eventually(t, "start prints the id", func() bool { return strings.Contains(owner.Stdout(), "\n") })
	b.Process = u.WithTimeout(3*patience).Start("exec", "work", "--", agent, agentArgument)
	b.holdTunnel()
	b.gauge = newGauge(t, line, nil)
	return b, owner
}

func TestASandboxOutlastsThousandsOfCommands(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	const rounds, atOnce = 40, 5
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		t.Run(string(backend), func(t *testing.T) {
			u := testnet.NewUserOnDisk(t, testnet.Ordinary).WithBackend(backend)
			outside := processes(t)
			b, owner := startStaying(t, u)
			inside := processes(t)
			exec := func(args ...string) *testnet.Process { return u.Start(append([]string{"exec"}, args...)...) }
			for round := range rounds {
				var checks []func()
				for i := range atOnce {
					status, report := (round*atOnce+i)%100, u.Path(fmt.Sprintf("~/report%d.json", i))
					ends := exec("work", "--", "sh", "-c", "sleep 0.01 & exit "+strconv.Itoa(status))
					allowed := exec("work", "--", "curl", "-fsS", "--noproxy", "*", b.origin.Name)
					blocked := exec("--report", report, "work", "--", "curl", "-fs", fmt.Sprintf("n%d.%s", i, b.stranger.Name))
					late := exec("--timeout", "50ms", "work", "--", "sh", "-c", "setsid sleep 600 & sleep 600")
					killed := exec("work", "--", "sh", "-c", "setsid sleep 600 & echo up; sleep 600")
					checks = append(checks, func() {
						killed.WaitFor("up")
						must(t, killed.Kill())
						killed.Wait()
						ends.Wait().WantStatus(status)
						allowed.Wait().WantStatus(0).WantStdout(testnet.Greeting)
						late.Wait().WantStatus(124)
						blocked.Wait().WantFailure()
						if got := u.ReadFile(report); !strings.Contains(got, fmt.Sprintf("n%d.", i)) || strings.Contains(got, fmt.Sprintf("n%d.", (i+1)%atOnce)) {
							t.Fatalf("the report of command %d is not its own:\n%s", i, got)
						}
					})
				}
				for _, check := range checks {
					check()
				}
			}
			b.wantExactly("egressbox_blocked_total", rounds*atOnce)
			wantNoMoreProcesses(t, inside)
			b.finish()
			u.Run("stop", "work").WantStatus(0)
			owner.Wait()
			wantNoMoreProcesses(t, outside)
		})
	}
}

func TestFloodOfCommands(t *testing.T) {
	const count, limit = 1_050, 1_024
	u := newUser(t).WithTimeout(3 * patience)
	b, _ := startStaying(t, u)
	before := processes(t)
	var running []*testnet.Process
	for i := range count {
		command := u.Start("exec", "work", "--", "sh", "-c", "echo up; exec cat")
		if i+1 < limit { // the agent is one
			command.WaitFor("up")
			running = append(running, command)
		} else {
			command.Wait().WantStatus(125).WantStderr("1024 commands")
		}
	}
	b.wantTunnelAlive()
	for _, command := range running {
		must(t, command.Stdin.Close())
	}
	for _, command := range running {
		command.Wait().WantStatus(0)
	}
	wantNoMoreProcesses(t, before)
	b.finish()
}

func TestOneNameStartedOverAndOverLeavesNothingBehind(t *testing.T) {
	u := newUser(t)
	cycle := func(i int) {
		owner := u.WithBackend([]testnet.Backend{testnet.Bwrap, testnet.Builtin}[i%2]).Start("start", "--attached", "--name", "work")
		testkit.Eventually(t, "start prints the id", func() bool { return strings.Contains(owner.Stdout(), "\n") })
		command := u.Start("exec", "work", "--", "sh", "-c", "test ! -e /tmp/mark && touch /tmp/mark && echo up && setsid sleep 600")
		command.WaitFor("up")
		if i%4 < 2 {
			u.Run("stop", "work").WantStatus(0)
			command.Wait().WantStatus(137)
		} else {
			must(t, owner.Kill())
			command.Wait().WantStatus(125)
		}
		owner.Wait()
	}
	processesBefore := processes(t)
	cycle(0)
	filesBefore := files(t, u.Home)
	for i := range 200 {
		cycle(i + 1)
	}
	wantNoMoreProcesses(t, processesBefore)
	wantNoMoreFiles(t, u.Home, filesBefore)
}
