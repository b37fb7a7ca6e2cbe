//go:build !linux && !darwin

package overlay

import (
	"errors"
	"io/fs"
	"os"
)

func syncAll(*os.File) error { return errors.ErrUnsupported }

func stampOf(info fs.FileInfo) stamp {
	modified := info.ModTime().UnixNano()
	return stamp{Size: info.Size(), Modified: modified, Changed: modified}
}

func cloneFile(*os.File, *os.Root, string) error { return errors.ErrUnsupported }

func keepOwner(*os.File, fs.FileInfo) {}
