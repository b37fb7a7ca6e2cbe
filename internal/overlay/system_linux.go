package overlay

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncAll flushes the whole file system that holds folder.
func syncAll(folder *os.File) error { return unix.Syncfs(int(folder.Fd())) }

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{stat.Ino, info.Size(), info.ModTime().UnixNano(), stat.Ctim.Nano()}
}

func cloneFile(source *os.File, into *os.Root, name string) error {
	target, err := into.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlFileClone(int(target.Fd()), int(source.Fd())), target.Close())
}

func isWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == 0
}

func makeWhiteout(folder *os.Root, name string) error {
	opened, err := folder.Open(".")
	if err != nil {
		return err
	}
	defer opened.Close()
	return os.NewSyscallError("mknodat", unix.Mknodat(int(opened.Fd()), name, unix.S_IFCHR, 0))
}

func clearOpaque(folder *os.File) error {
	err := unix.Fremovexattr(int(folder.Fd()), "user.overlay.opaque")
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return os.NewSyscallError("fremovexattr", err)
}

func readXattrs(file *os.File) (xattrs, error) {
	var failure error
	get := func(name string) (value string, found bool) {
		var buffer [1]byte
		size, err := unix.Fgetxattr(int(file.Fd()), "user.overlay."+name, buffer[:])
		switch {
		case err == nil:
			return string(buffer[:size]), true
		case errors.Is(err, unix.ERANGE):
			return "", true
		case !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP):
			failure = os.NewSyscallError("fgetxattr", err)
		}
		return "", false
	}
	opaque, _ := get("opaque")
	_, redirect := get("redirect")
	_, metacopy := get("metacopy")
	_, whiteout := get("whiteout")
	return xattrs{opaque: opaque == "y", foreign: redirect || metacopy || whiteout}, failure
}

// takesXattrs is false on tmpfs before Linux 6.6, and on most network file systems. Overlayfs
// mounts there all the same, and then cannot remove or replace a folder of the project.
func takesXattrs(folder string) bool {
	const name = "user.egressbox.probe"
	return unix.Setxattr(folder, name, []byte("y"), 0) == nil && unix.Removexattr(folder, name) == nil
}
