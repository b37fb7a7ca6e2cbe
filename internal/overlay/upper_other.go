//go:build !linux

package overlay

import (
	"errors"
	"io/fs"
	"os"
)

func isWhiteout(fs.FileInfo) bool { return false }

func readMarkers(*os.File) (markers, error) {
	return markers{}, errors.New("only Linux can read the files of overlayfs")
}
