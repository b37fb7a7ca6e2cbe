package sandbox

import (
	"math/rand/v2"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A sandbox has no cgroups, and setsid leaves a process group. So a command's processes are
// known by a limit that they all inherit and that Linux does not use: see [Command.Mark].

// markKey goes in an argument that prlimit does not use. The seccomp filter lets no call without it change the limit.
var markKey = rand.Uint32()

// markChildren returns the mark that children get until unmark is called, or 0 if they cannot get one.
func markChildren(mark uint64) (given uint64, unmark func()) {
	var usual unix.Rlimit
	if mark == 0 || os.Getpid() != 1 || unix.Prlimit(0, unix.RLIMIT_LOCKS, nil, &usual) != nil {
		return 0, func() {}
	}
	set := func(limit unix.Rlimit) {
		_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, uintptr(unsafe.Pointer(&limit)), 0, uintptr(markKey), 0)
	}
	// It fails under a hard limit, and inside another sandbox.
	if set(unix.Rlimit{Cur: mark, Max: usual.Max}); !hasMark(0, mark) {
		mark = 0
	}
	return mark, func() { set(usual) }
}

func hasMark(pid int, mark uint64) bool {
	var limit unix.Rlimit
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur == mark
}

// killMarked is [killAll] for one command. It returns once the processes have gone, or have had a second to go.
func killMarked(mark uint64) {
	marked := func() []int {
		return slices.DeleteFunc(processes(), func(pid int) bool { return pid == 1 || !hasMark(pid, mark) })
	}
	signalEach := func(pids []int, signal unix.Signal) {
		for _, pid := range pids {
			// Its group too: the kernel then misses no child that is just being made.
			if group, err := unix.Getpgid(pid); err == nil && group > 1 {
				_ = unix.Kill(-group, signal)
			}
			_ = unix.Kill(pid, signal) // it may have ended
		}
	}
	began := time.Now()
	signalEach(marked(), unix.SIGSTOP)
	for _, pid := range marked() {
		if time.Since(began) < maxResetTime {
			resetStreamsOf(pid)
		}
	}
	for pids := marked(); len(pids) > 0; pids = marked() {
		if signalEach(pids, unix.SIGKILL); time.Since(began) > time.Second {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
