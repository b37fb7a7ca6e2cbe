package fileview

import (
	"encoding/hex"
	"io/fs"

	"golang.org/x/sys/unix"
)

func identify(path string) (id folderID, _ error) {
	var system unix.Statfs_t
	_ = unix.Statfs(path, &system) // statx reports what is wrong with the path
	kind := uint32(system.Type)
	var info unix.Statx_t
	statx := func() error {
		return unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &info)
	}
	err := statx()
	if err == nil && kind == unix.OVERLAYFS_SUPER_MAGIC && info.Mode&unix.S_IFMT == unix.S_IFDIR {
		// A folder of a container's image is born again at its first change. This is one, and alters nothing.
		_ = unix.Lchown(path, -1, -1)
		err = statx()
	}
	if err != nil {
		return id, &fs.PathError{Op: "statx", Path: path, Err: err}
	}
	if info.Mask&unix.STATX_BTIME != 0 {
		id.Born = info.Btime.Sec*1e9 + int64(info.Btime.Nsec)
	}
	switch kind {
	case unix.OVERLAYFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC:
		return id, nil // these may number their files anew at each mount
	}
	if id.Inode = info.Ino; id.Born == 0 {
		// It holds the inode's generation, which changes when the number is used again.
		if handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, path, 0); err == nil {
			id.Handle = hex.EncodeToString(handle.Bytes())
		}
	}
	return id, nil
}
