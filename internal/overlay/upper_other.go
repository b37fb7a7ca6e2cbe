//go:build !linux

package overlay

import (
	"errors"
	"io/fs"
	"os"
)

func isWhiteout(fs.FileInfo) bool { return false }

func readXattrs(*os.File) (xattrs, error) {
	return xattrs{}, errors.New("only Linux can read the files of overlayfs")
}

func makeWhiteout(*os.Root, string) error { return errors.ErrUnsupported }

func clearOpaque(*os.File) error { return nil }

func takesXattrs(string) bool { return false }
