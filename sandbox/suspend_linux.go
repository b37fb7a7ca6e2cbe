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
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // it may have ended
		stopped[pid] = bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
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
