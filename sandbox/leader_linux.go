package sandbox

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// leaderProgram returns this program's path for a child that gets the file as descriptor fd.
// In a sandbox the file is a sealed copy, since /proc/PID/exe would otherwise lead the other
// commands to the host's own. A copy that cannot be read also keeps them from tracing the child.
func leaderProgram(fd int) (path string, file *os.File, err error) {
	self, err := os.Open("/proc/self/exe")
	if err != nil || os.Getpid() != 1 {
		return descriptorPath(fd), self, err
	}
	defer self.Close()
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	memory, err := unix.MemfdCreate("egressbox", flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		memory, err = unix.MemfdCreate("egressbox", flags)
	}
	if err != nil {
		return "", nil, os.NewSyscallError("memfd_create", err)
	}
	file = os.NewFile(uintptr(memory), "egressbox")
	_, copyErr := io.Copy(file, self)
	_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	if err = errors.Join(copyErr, err, file.Chmod(0o100)); err != nil {
		file.Close()
		return "", nil, err
	}
	return descriptorPath(fd), file, nil
}
