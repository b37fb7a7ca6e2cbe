//go:build unix

package output

import (
	"os"
	"syscall"
)

// readWaiting takes what is in the pipe now. A short deadline could pass before the read was even tried.
func readWaiting(pipe *os.File, buffer []byte) (length int, isHeld bool) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return 0, false
	}
	_ = raw.Read(func(fd uintptr) bool { // if the pipe is closed, there is nothing
		for isHeld = true; length < len(buffer); {
			n, err := syscall.Read(int(fd), buffer[length:])
			if length += max(n, 0); n <= 0 {
				isHeld = err != nil
				break
			}
		}
		return true
	})
	return length, isHeld
}
