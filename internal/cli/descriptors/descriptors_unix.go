//go:build unix

package descriptors

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// isInherited is false for what this process has opened or taken, all of which is closed on exec.
func isInherited(number int) bool {
	if number < first || number > last {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(number), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

func isPipeOrFile(number int) bool {
	var info unix.Stat_t
	return unix.Fstat(number, &info) == nil && (info.Mode&unix.S_IFMT == unix.S_IFIFO || info.Mode&unix.S_IFMT == unix.S_IFREG)
}

func isTerminal(number int) bool {
	_, err := unix.IoctlGetWinsize(number, unix.TIOCGWINSZ)
	return err == nil
}

// adopt keeps the descriptor from the programs that egressbox starts on the host.
func adopt(number int) *os.File {
	unix.CloseOnExec(number)
	return os.NewFile(uintptr(number), "/dev/fd/"+strconv.Itoa(number))
}
