//go:build unix

package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const noFollow = syscall.O_NOFOLLOW

// HasOtherNames reports whether a regular file has a hard link elsewhere.
func HasOtherNames(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink > 1
}

// Owner returns the user id of a file's owner.
func Owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// Group returns the id of a file's group.
func Group(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Gid) }

// WriteAtomic replaces path, which must not be a link, so that a crash leaves the
// old content or the new. An existing file keeps its mode.
func WriteAtomic(path string, content []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, content, mode, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	// The rename is durable only once the folder is synced.
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// CanRead reports whether this user may read a path.
func CanRead(path string) bool { return unix.Access(path, unix.R_OK) == nil }

// CanWrite reports whether the user may write a file or a folder.
func CanWrite(path string) bool { return unix.Access(path, unix.W_OK) == nil }

// OpenFileLimit returns how many files this process may have open.
func OpenFileLimit() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return limit.Cur
}

// A FileID is the same for every name of a file. A later file may get it again.
type FileID struct{ device, inode uint64 }

// SharesDeviceWith reports whether two files are on one file system.
func (id FileID) SharesDeviceWith(other FileID) bool { return id.device == other.device }

// IDOf follows links, and reports whether anything is there.
func IDOf(path string) (FileID, bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return FileID{uint64(stat.Dev), stat.Ino}, err == nil //nolint:unconvert // Its type differs between systems.
}
