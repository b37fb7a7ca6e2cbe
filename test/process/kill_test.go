//go:build linux

package process_test

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// killDuringLaunches times one launch, and then kills others at even steps through
// that time. As a subreaper it inherits all that they leave, and waits for each.
const killDuringLaunches = `
import ctypes, os, signal, subprocess, sys, time
PR_SET_CHILD_SUBREAPER, STEPS, PATIENCE = 36, 40, 30
assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0

def launch_and_kill(pause):
    run = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
    began = time.monotonic()
    pause(run)
    took = time.monotonic() - began
    run.kill()
    assert run.wait() == -signal.SIGKILL
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"a process outlived a kill after {took * 1000:.1f} ms"))
    signal.alarm(PATIENCE)
    orphans = 0
    try:
        while os.wait():
            orphans += 1
    except ChildProcessError:
        signal.alarm(0)
    run.stdout.close()
    return took, orphans

def until_ready(run):
    assert run.stdout.readline() == b"ready\n"

whole, orphans = min(launch_and_kill(until_ready) for _ in range(2))
assert orphans > 0, "the sandbox's processes do not come to the subreaper"
for step in range(STEPS):
    launch_and_kill(lambda _: time.sleep(whole * step / STEPS))
`

func TestAKillDuringTheLaunchLeavesNoProcess(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		args := append([]string{"-I", "-c", killDuringLaunches, testnet.Binary(t)}, shell("sleep 600 & echo ready; wait")...)
		u.WithTimeout(3*patience).Exec("python3", args...).WantStatus(0)
	})
}
