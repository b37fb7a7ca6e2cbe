package overlay

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncAll hands every write to the disk, and then has the disk flush its cache.
func syncAll(folder *os.File) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return folder.Sync()
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{stat.Ino, info.Size(), info.ModTime().UnixNano(), stat.Ctimespec.Nano()}
}

func cloneFile(source *os.File, into *os.Root, name string) error {
	folder, err := into.Open(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	return unix.Fclonefileat(int(source.Fd()), int(folder.Fd()), name, unix.CLONE_NOOWNERCOPY)
}
