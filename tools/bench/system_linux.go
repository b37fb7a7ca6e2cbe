package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// outerProc is the descriptor on which -hold passes the machine's /proc into the test network.
const outerProc = 100

func keepOuterProc() error {
	proc, err := os.Open("/proc")
	if err != nil {
		return err
	}
	defer proc.Close()
	return unix.Dup3(int(proc.Fd()), outerProc, 0)
}

// outerPid relies on a pidfd showing its process as the /proc that is asked numbers it.
func outerPid(pid int) (string, error) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(pidfd)
	return field(fmt.Sprintf("/proc/self/fd/%d/self/fdinfo/%d", outerProc, pidfd), "Pid")
}

// processorTimeOf counts the kernel's work too, and that of children which the process has reaped.
func processorTimeOf(pid int) (time.Duration, error) {
	const schedulerClock, tick = 2, 10 * time.Millisecond
	var own unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &own) != nil {
		return 0, unix.ESRCH
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	var user, system time.Duration
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	_, err = fmt.Sscan(fields[13]+" "+fields[14], &user, &system) // cutime and cstime
	return time.Duration(own.Nano()) + (user+system)*tick, err
}

// skipTimeWait keeps the tunnels of earlier samples from using up the ports.
func skipTimeWait() error {
	return os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0)
}

// prepareNetwork settles what the contestants find in the test network's namespaces.
func prepareNetwork() error {
	unix.CloseOnExec(outerProc)
	if err := skipTimeWait(); err != nil {
		return err
	}
	// Squid leaves files there.
	if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("covering /dev/shm: %w", err)
	}
	// Go raises the limit for itself alone, unless it is set like this.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
