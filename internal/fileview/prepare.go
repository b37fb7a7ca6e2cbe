package fileview

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
	"github.com/egressbox/egressbox/sandbox"
)

// Prepare makes what the plan needs in egressbox's own folders, and records
// what this run can write, so that later runs do not trust the links there.
// A cache that cannot be stored becomes a scratch folder, in place in Plan.Mounts.
// It may add to the notices.
func (v *View) Prepare() error {
	if err := v.prepare(); err != nil {
		return fmt.Errorf("cannot prepare the sandbox's folders: %w; set XDG_STATE_HOME and XDG_CACHE_HOME to folders that you can write", err)
	}
	if err := v.plantSeeds(); err != nil {
		return err
	}
	if v.runDir != nil {
		if err := v.runDir.create(); err != nil {
			return fmt.Errorf("cannot make the sandbox's home and temporary folder: %w", err)
		}
	}
	return nil
}

func (v *View) prepare() error {
	v.beginUse()
	claimErr := v.claimCaches()
	if claimErr != nil && (v.runDir != nil || !isReadOnlyPlace(v.dirs.Cache, claimErr)) {
		return claimErr
	}
	folders := v.missing
	if v.runDir != nil {
		folders = v.runDir.persistent
	}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	for _, path := range v.writablePaths() {
		if err := v.Trust.Store(path); isReadOnlyPlace(v.dirs.State, err) {
			v.storeNotices = append(v.storeNotices, fmt.Sprintf("later runs will trust the links and programs that this one left, since %s cannot be written; set XDG_STATE_HOME to a folder that can", v.dirs.State))
			break
		} else if err != nil {
			return err
		}
	}
	for i, mount := range v.Plan.Mounts {
		store := v.caches[mount.Path]
		if store == "" || mount.Source != store {
			continue
		}
		// It is usually there, and an earlier run may have locked it.
		err := os.Chmod(store, 0o700)
		if fsutil.IsAbsent(err) {
			err = os.MkdirAll(store, 0o700)
		}
		if claimErr != nil || isReadOnlyPlace(v.dirs.Cache, err) {
			v.Plan.Mounts[i] = sandbox.Mount{Kind: sandbox.Scratch, Path: mount.Path}
			continue
		} else if err != nil {
			return err
		}
		var last string
		for _, inner := range v.Plan.Mounts[i+1:] {
			if fsutil.Within(inner.Path, mount.Path) && !fsutil.Within(inner.Path, last) {
				last = inner.Path
				if err := v.clearWay(store, inner.Path[len(mount.Path)+1:], inner); err != nil {
					return err
				}
			}
		}
	}
	v.prepareNpmPrefix()
	return nil
}

// isReadOnlyPlace reports whether err means that home cannot hold one of our
// folders at all. A full disk or a locked folder may be a sandbox's doing, and does not count.
func isReadOnlyPlace(folder string, err error) bool {
	if errors.Is(err, fs.ErrPermission) {
		_, err = os.Lstat(folder)
		return fsutil.IsAbsent(err)
	}
	return errors.Is(err, syscall.EROFS)
}

// clearWay removes from a persistent cache what an earlier run left in the way of a mount, such as a link.
func (v *View) clearWay(store, relative string, mount sandbox.Mount) error {
	root, err := os.OpenRoot(store)
	if err != nil {
		return err
	}
	defer root.Close()
	for end := 1; end <= len(relative); end++ {
		if end < len(relative) && relative[end] != '/' {
			continue
		}
		info, err := root.Lstat(relative[:end])
		if fsutil.IsAbsent(err) {
			return nil
		} else if err != nil {
			return err
		}
		want := fs.ModeDir
		if end == len(relative) {
			if source, err := os.Lstat(mount.Source); mount.Kind == sandbox.Symlink || mount.Kind == sandbox.Generated {
				return v.vacate(root, relative)
			} else if err == nil && !source.IsDir() {
				want = 0
			}
		}
		if info.Mode().Type() != want {
			return v.vacate(root, relative[:end])
		}
	}
	return nil
}

func (v *View) vacate(root *os.Root, name string) error {
	if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return root.Remove(name) // the last launch's, most often
	}
	notices, err := seed.Vacate(root, name, "your own takes its place")
	v.Notices = append(v.Notices, notices...)
	return err
}
