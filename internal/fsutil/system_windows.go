package fsutil

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

const noFollow = 0

// HasOtherNames cannot be told here.
func HasOtherNames(fs.FileInfo) bool { return false }

// Owner returns -1, as [os.Getuid] does here.
func Owner(fs.FileInfo) int { return -1 }

// Group is as [Owner].
func Group(fs.FileInfo) int { return -1 }

// WriteAtomic replaces path, which must not be a link. The file takes its folder's permissions.
func WriteAtomic(path string, content []byte, _ fs.FileMode) error {
	staged, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	_, err = staged.Write(content)
	if err = errors.Join(err, staged.Sync(), staged.Close()); err == nil {
		err = os.Rename(staged.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(staged.Name()))
	}
	return nil
}

// CanRead cannot be told here without opening the file.
func CanRead(string) bool { return true }

// CanWrite cannot be told here without opening the file.
func CanWrite(string) bool { return true }

// OpenFileLimit returns the largest number: Windows has no such limit.
func OpenFileLimit() uint64 { return math.MaxUint64 }

// A FileID is the same for every name of a file. A later file may get it again.
type FileID struct{ path string }

// SharesDeviceWith reports whether two files are on one drive.
func (id FileID) SharesDeviceWith(other FileID) bool {
	return filepath.VolumeName(id.path) == filepath.VolumeName(other.path)
}

// IDOf follows links, and reports whether anything is there.
func IDOf(path string) (FileID, bool) {
	target, err := filepath.EvalSymlinks(path)
	return FileID{target}, err == nil
}

func changeTime(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }
