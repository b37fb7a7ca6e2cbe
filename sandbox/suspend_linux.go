package sandbox

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// suspendAll stops every process of the sandbox, and returns what continues those that were running.
func suspendAll() (resume func()) {
	stopped := map[int]bool{}
	for _, pid := range processes() {
		stopped[pid] = isStopped(pid)
	}
	signalAll(unix.SIGSTOP)
	return func() {
		// Children first, or a shell would take its job for one that the user has stopped.
		for _, pid := range slices.Backward(processes()) {
			if !stopped[pid] {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
	}
}

func isStopped(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // it may have ended
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
}

func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}
