package fileview

import (
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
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
		case verdict.Level > access.None && (verdict.Rule.Path == p.path || fsutil.Within(p.path, b.root)):
			// The host's own folder was asked for.
		case p.loops || b.history.plantedLink(b.files, p) != "" || b.holdsPrivateFolder(p.path) || isKernelPath(p.path):
			b.notice("the cache %s (%s) does not last: it is a link that cannot be followed safely", cache.Path, cache.Source)
		case b.annex != nil && (verdict.Level == access.Write || !fsutil.Within(p.path, b.home)):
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
