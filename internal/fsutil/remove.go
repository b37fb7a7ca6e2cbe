package fsutil

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveTree is os.RemoveAll for folders of any mode and any depth.
func RemoveTree(folder string) error {
	if err := os.Chmod(folder, 0o700); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	top, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	if err := errors.Join(empty(top, top, "."), top.Close()); err != nil {
		return err
	}
	return os.Remove(folder)
}

// RemoveFolder is [RemoveTree] for a folder that is reached through no link.
func RemoveFolder(parent *os.Root, name string) error {
	if err := parent.Chmod(name, 0o700); err != nil {
		return err
	}
	top, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	if err := errors.Join(empty(top, top, "."), top.Close()); err != nil {
		return err
	}
	return parent.Remove(name)
}

// empty removes all in a folder, which is at where below top.
func empty(top, folder *os.Root, where string) error {
	const batch = 4096
	for {
		listing, err := folder.Open(".")
		if err != nil {
			return err
		}
		names, err := listing.Readdirnames(batch)
		_ = listing.Close()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := removeEntry(top, folder, filepath.Join(where, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
}

// removeEntry moves a deep folder to the top, to be met again there, so that few are ever open at once.
func removeEntry(top, parent *os.Root, where string) error {
	const longestPath = 200
	name := filepath.Base(where)
	failure := parent.Remove(name)
	if failure == nil {
		return nil
	}
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return failure
	}
	if err := parent.Chmod(name, 0o700); err != nil {
		return err
	}
	if len(where) > longestPath {
		return top.Rename(where, rand.Text())
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	if err := errors.Join(empty(top, folder, where), folder.Close()); err != nil {
		return err
	}
	return parent.Remove(name)
}
