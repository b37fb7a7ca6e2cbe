package launch

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func openPty(folder *os.Root) (master, slave *os.File, err error) {
	if master, err = folder.OpenFile("ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	if err = unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err == nil {
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, master.Fd(), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if err = errno; errno == 0 {
			return master, os.NewFile(fd, "/proc/self/fd/"+strconv.Itoa(int(fd))), nil
		}
	}
	master.Close()
	return nil, nil, err
}
