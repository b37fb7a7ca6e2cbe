package sandbox

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxResetTime bounds how long a process can put its death off by holding many files.
const maxResetTime = 100 * time.Millisecond

// killAll ends every other process of the sandbox. The kernel would end their
// streams as if they were whole, so those are first set to reset.
func killAll() (wasAlone bool) {
	if os.Getpid() != 1 || unix.Kill(-1, unix.SIGSTOP) != nil {
		return os.Getpid() == 1
	}
	defer signalAll(unix.SIGKILL)
	defer time.AfterFunc(maxResetTime, func() { signalAll(unix.SIGKILL) }).Stop()
	for _, pid := range processes() {
		if pid != 1 {
			resetStreamsOf(pid)
		}
	}
	return false
}

// resetStreamsOf does what it can: a process may have ended, or made itself untraceable.
func resetStreamsOf(pid int) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(process)
	folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		if target, _ := os.Readlink(folder + file.Name()); !strings.HasPrefix(target, "socket:") {
			continue
		}
		number, _ := strconv.Atoi(file.Name())
		socket, err := unix.PidfdGetfd(process, number, 0)
		if err != nil {
			continue
		}
		if isStillSending(socket) {
			_ = unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		}
		unix.Close(socket)
	}
}

// isStillSending is false for a socket that the host handed in, which may outlive the sandbox.
func isStillSending(socket int) bool {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.State != unix.BPF_TCP_ESTABLISHED && info.State != unix.BPF_TCP_CLOSE_WAIT {
		return false
	}
	own, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(own)
	ours, _ := unix.GetsockoptUint64(own, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	theirs, _ := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return ours == theirs
}
