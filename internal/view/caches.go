package view

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fspath"
	"github.com/egressbox/egressbox/internal/view/access"
	"github.com/egressbox/egressbox/sandbox"
)

// addCaches gives the project its lasting folders. On the host they lie side
// by side, never one in another, so no run can put a link on the way to one.
func (b *builder) addCaches() {
	owner := b.root
	if owner == "" {
		owner = b.in.Project.Dir
	}
	store := filepath.Join(b.files.resolve(b.dirs.Cache).path, "projects-v1", digest(owner))
	if b.readOnlyMode() || b.replaced {
		// A run that may not change the project must not leave code for one that may.
		store += "-confined"
	}
	wanted := append([]config.Path{{Path: filepath.Join(b.dirs.Home, ".cache"), Source: builtIn}}, b.in.Settings.Filesystem.Caches...)
	if b.annex != nil {
		wanted = append(wanted, config.Path{Path: filepath.Join(b.dirs.Home, "Library", "Caches"), Source: builtIn})
	}
	slices.SortStableFunc(wanted, func(a, b config.Path) int { return len(a.Path) - len(b.Path) })
	for _, cache := range wanted {
		p := b.files.resolve(cache.Path)
		verdict := b.Rules.At(p.path)
		switch {
		case b.caches[verdict.Rule.Path] != "":
		case verdict.Level > access.None && (verdict.Rule.Path == p.path || fspath.Within(p.path, b.root)):
			// The host's own folder was asked for.
		case p.loops || b.history.plantedLink(b.files, p) != "" || b.holdsPrivateFolder(p.path) || isKernelPath(p.path):
			b.notice("the cache %s (%s) does not last: it is a link that cannot be followed safely", cache.Path, cache.Source)
		case b.annex != nil && (verdict.Level == access.Write || !fspath.Within(p.path, b.home)):
			if cache.Source != builtIn {
				b.notice("the cache %s (%s) is not provided: macOS can replace a folder only in home, and not in a writable grant", cache.Path, cache.Source)
			}
		case b.annex == nil && verdict.Level > access.None && !p.isFolder():
			if cache.Source != builtIn {
				b.notice("the cache %s (%s) is not private: the folder around it is granted; create it on the host first", cache.Path, cache.Source)
			}
		default:
			b.keepLinks(p)
			b.caches[p.path] = filepath.Join(store, filepath.Base(cache.Path)+"-"+digest(cache.Path)[:8])
			b.Rules.Add(access.Rule{Path: p.path, Effect: access.Private, Name: "project's own cache", Source: cache.Source})
		}
	}
}

// Prepare makes what the plan needs in egressbox's own folders, and records
// what this run can write, so that later runs do not trust the links there.
func (v *View) Prepare() error {
	if err := v.prepare(); err != nil {
		return fmt.Errorf("cannot prepare the sandbox's folders: %w; set XDG_STATE_HOME and XDG_CACHE_HOME to folders that you can write", err)
	}
	if v.annex != nil {
		if err := v.annex.create(); err != nil {
			return fmt.Errorf("cannot make the sandbox's home and temporary folder: %w", err)
		}
	}
	return nil
}

func (v *View) prepare() error {
	folders := v.missing
	if v.annex != nil {
		folders = v.annex.lasting
	}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	for _, rule := range v.Rules.All() {
		if rule.Effect == access.Grant && rule.Level == access.Write {
			if err := v.history.record(rule.Path); err != nil {
				return err
			}
		}
	}
	for i, mount := range v.Plan.Mounts {
		store := v.caches[mount.Path]
		if store == "" || mount.Source != store {
			continue
		}
		if err := os.MkdirAll(store, 0o700); err != nil {
			return err
		}
		// An earlier run may have locked it.
		if err := os.Chmod(store, 0o700); err != nil {
			return err
		}
		var last string
		for _, inner := range v.Plan.Mounts[i+1:] {
			if fspath.Within(inner.Path, mount.Path) && !fspath.Within(inner.Path, last) {
				last = inner.Path
				if err := clearWay(store, inner.Path[len(mount.Path)+1:], inner); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// clearWay removes from a lasting cache what an earlier run left in the way of a mount, such as a link.
func clearWay(store, relative string, mount sandbox.Mount) error {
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
		if fspath.IsAbsent(err) {
			return nil
		} else if err != nil {
			return err
		}
		want := fs.ModeDir
		if end == len(relative) {
			if source, err := os.Lstat(mount.Source); mount.Kind == sandbox.Symlink || mount.Kind == sandbox.Generated {
				return root.RemoveAll(relative)
			} else if err == nil && !source.IsDir() {
				want = 0
			}
		}
		if info.Mode().Type() != want {
			return root.RemoveAll(relative[:end])
		}
	}
	return nil
}
