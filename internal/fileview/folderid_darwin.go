package fileview

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

func identify(path string) (folderID, error) {
	var info unix.Stat_t
	if err := unix.Lstat(path, &info); err != nil {
		return folderID{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	id := folderID{Born: max(info.Btim.Nano(), 0)}
	// A program can set the time of birth here, but Apple's own file systems do not use a number twice.
	var system unix.Statfs_t
	if unix.Statfs(path, &system) == nil {
		if kind := unix.ByteSliceToString(system.Fstypename[:]); kind == "apfs" || kind == "hfs" {
			id.Inode = info.Ino
		}
	}
	return id, nil
}
