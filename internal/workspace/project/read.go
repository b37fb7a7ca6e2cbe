package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	maxPointerSize = 8 << 10
	maxConfigSize  = 4 << 20 // bounds a config file that a sandbox has filled
)

// readPointer returns the real path that a one-line file of git's names.
func readPointer(path, prefix string) (string, error) {
	target, err := readSpelling(path, prefix)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(target)
}

func readSpelling(path, prefix string) (string, error) {
	content, err := fsutil.ReadSmallNoFollow(path, maxPointerSize)
	if errors.Is(err, fsutil.ErrNotRegular) || errors.Is(err, fsutil.ErrTooLarge) {
		return "", fmt.Errorf("%s is not a plain file of at most %d bytes", path, maxPointerSize)
	} else if err != nil {
		return "", err
	}
	target, ok := strings.CutPrefix(strings.TrimRight(string(content), "\r\n"), prefix)
	if !ok || target == "" {
		return "", fmt.Errorf("%s names no folder", path)
	}
	return from(filepath.Dir(path), target), nil
}

func from(folder, path string) string {
	if !filepath.IsAbs(path) {
		// Join would cancel a ".." against a link before it.
		path = folder + string(filepath.Separator) + path
	}
	return path
}
