//go:build linux || darwin

package overlay

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives a file the group and owner of the one that it replaces, as far as the user may.
func keepOwner(file *os.File, old fs.FileInfo) {
	stat := old.Sys().(*syscall.Stat_t)
	_ = file.Chown(-1, int(stat.Gid))
	_ = file.Chown(int(stat.Uid), -1)
}
