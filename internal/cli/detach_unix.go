//go:build unix

package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// startOwner returns once the new process has a sandbox ready, or has said why not. If we die first, it gives up.
func startOwner() (int, error) {
	return startDetached(detachedVariable+"=1", "the sandbox's process", os.Stdout, os.Stderr)
}

// startDetached starts this program again, which is ready once it writes a byte to its standard input.
func startDetached(variable, what string, stdout, stderr *os.File) (int, error) {
	ours, theirs, err := fdpass.Pair()
	if err != nil {
		return 0, err
	}
	defer ours.Close()
	process, err := hosttrust.StartSelf(variable, theirs, stdout, stderr)
	if theirs.Close(); err != nil {
		return 0, fmt.Errorf("cannot start %s: %w", what, err)
	}
	if n, _ := ours.Read(make([]byte, 1)); n == 1 {
		return 0, nil
	}
	if state, err := process.Wait(); err != nil || state.ExitCode() != StatusFailed {
		return 0, errors.Join(errors.New(what+" ended before it was ready"), err)
	}
	return StatusFailed, nil
}

// leaveCaller lets go of the terminals and pipes that were inherited, for whose end somebody may wait.
func leaveCaller() error {
	caller, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(caller)
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	open, err := os.ReadDir("/dev/fd")
	if err != nil {
		return err
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		var info unix.Stat_t
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		// A regular file stays, since it may be the settings.
		if fd <= 2 || err == nil && flags&unix.FD_CLOEXEC == 0 && unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT != unix.S_IFREG {
			if err := unix.Dup2(int(null.Fd()), fd); err != nil {
				return err
			}
		}
	}
	_, err = unix.Write(caller, []byte{1})
	return err
}

// unheededSignals are caught and dropped by the owner of a sandbox that stays. Stopped, it would
// guard nothing. And in $(…) a shell ignores the three of job control, which no command should inherit.
func unheededSignals(isDetached bool) []os.Signal {
	if isDetached {
		return []os.Signal{unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}
	}
	return []os.Signal{unix.SIGPIPE, unix.SIGTSTP} // with the other two caught, a read of the terminal could spin
}

func continueProcess(pid int) { _ = unix.Kill(pid, unix.SIGCONT) } // it may have ended

// named returns the same terminal under a name by which this process can open it.
func named(pty *os.File, name string) (*os.File, error) {
	defer pty.Close()
	fd, err := unix.FcntlInt(pty.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if folder := "/proc/self/fd/"; strings.HasPrefix(name, folder) {
		name = folder + strconv.Itoa(fd)
	}
	return os.NewFile(uintptr(fd), name), nil
}
