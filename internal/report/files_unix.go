//go:build unix

package report

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// inherited keeps the descriptor from the programs that egressbox starts on the host.
func inherited(fd int) (*os.File, error) {
	// One that is closed on exec was opened by this process, for something else.
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, errors.New("that descriptor was not passed to egressbox, or is named twice")
	}
	if fd <= 2 {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		fd = own
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "/dev/fd/"+strconv.Itoa(fd)), nil
}

// lock fails only if another process has the lock. Some file systems have none.
func lock(file *os.File) bool {
	return !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}
