package terminal

import "golang.org/x/sys/unix"

const (
	getModesRequest = unix.TCGETS
	setModesRequest = unix.TCSETS
)

// hasBlockedReader reports whether a process is waiting in read(2) on the
// terminal. Such a reader holds a lock, and a non-blocking read of no bytes
// fails if it cannot have that lock.
func hasBlockedReader(nonBlockingFD int) bool {
	_, err := unix.Read(nonBlockingFD, nil)
	return err == unix.EAGAIN
}
