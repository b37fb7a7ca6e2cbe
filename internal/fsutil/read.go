package fsutil

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
)

// The refusals, which do not name the file.
var (
	ErrNotRegular = errors.New("it is not a regular file")
	ErrTooLarge   = errors.New("it is too large")
)

// ReadSmall returns the content of a regular file of at most limit bytes.
// It never waits on a pipe, which a sandbox may have put in the file's place.
func ReadSmall(path string, limit int64) ([]byte, error) {
	// Merely opening a device can act on it.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	return read(os.OpenFile, path, limit, 0)
}

// ReadSmallNoFollow is [ReadSmall], but on Unix it fails if the path's last name is a link.
func ReadSmallNoFollow(path string, limit int64) ([]byte, error) {
	return read(os.OpenFile, path, limit, noFollow)
}

// ReadSmallIn is [ReadSmall] for a file in a folder that a sandbox has written.
func ReadSmallIn(root *os.Root, name string, limit int64) ([]byte, error) {
	return read(root.OpenFile, name, limit, 0)
}

func read(open func(string, int, os.FileMode) (*os.File, error), path string, limit int64, flags int) ([]byte, error) {
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, ErrNotRegular
	case info.Size() > limit:
		return nil, ErrTooLarge
	}
	return ReadAtMost(file, info.Size(), limit)
}

// ReadAtMost reads a stream of at most limit bytes, with room made for the expected number.
func ReadAtMost(stream io.Reader, expected, limit int64) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if size, err := content.ReadFrom(io.LimitReader(stream, limit+1)); err != nil {
		return nil, err
	} else if size > limit {
		return nil, ErrTooLarge
	}
	return content.Bytes(), nil
}
