package fileview

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/cachestore"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
)

// addCaches gives the project its persistent folders. On the host they lie side
// by side, never one in another, so no run can put a link on the way to one.
func (b *builder) addCaches() {
	owner := b.root
	if owner == "" {
		owner = b.in.Project.Dir
	}
	store := filepath.Join(b.files.Resolve(b.dirs.Cache).Path, cachestore.Folder, hosttrust.Digest(owner))
	b.cacheStore = store
	if b.readOnlyMode() || b.replaced {
		// A run that may not change the project must not leave code for one that may.
		store += cachestore.ConfinedSuffix
	}
	b.store = store
	wanted := append([]config.Path{{Path: filepath.Join(b.dirs.Home, ".cache"), Source: builtIn}}, b.in.Settings.Filesystem.Caches...)
	wanted = append(wanted, b.installFolders()...)
	if b.runDir != nil {
		wanted = append(wanted, config.Path{Path: filepath.Join(b.dirs.Home, "Library", "Caches"), Source: builtIn})
	}
	slices.SortStableFunc(wanted, func(a, b config.Path) int { return len(a.Path) - len(b.Path) })
	for _, cache := range wanted {
		p := b.files.Resolve(cache.Path)
		verdict := b.Rules.At(p.Path)
		switch {
		case b.caches[verdict.Rule.Path] != "":
			b.noteKept(owner, cache, b.caches[verdict.Rule.Path])
		case verdict.Level > access.None && (verdict.Rule.Path == p.Path || fsutil.Within(p.Path, b.root)):
			// The host's own folder was asked for.
		case p.Loops || b.trust.PlantedLink(p) != "" || b.holdsPrivateFolder(p.Path) || isKernelPath(p.Path):
			b.notice("the cache %s (%s) does not last: it is a link that cannot be followed safely", cache.Path, cache.Source)
		case b.runDir != nil && (verdict.Level == access.Write || !fsutil.Within(p.Path, b.home)):
			if cache.Source != builtIn {
				b.notice("the cache %s (%s) is not provided: macOS can replace a folder only in home, and not in a writable grant", cache.Path, cache.Source)
			}
		case b.runDir == nil && verdict.Level > access.None && !p.IsFolder():
			if cache.Source != builtIn {
				b.notice("the cache %s (%s) is not private: the folder around it is granted; create it on the host first", cache.Path, cache.Source)
			}
		default:
			b.keepLinks(p)
			b.caches[p.Path] = filepath.Join(store, filepath.Base(cache.Path)+"-"+hosttrust.Digest(cache.Path)[:8])
			b.noteKept(owner, cache, b.caches[p.Path])
			b.Rules.Add(access.Rule{Path: p.Path, Effect: access.Private, Name: "project's own cache", Source: cache.Source})
		}
	}
}

// noteKept counts all as data but the caches that egressbox and the package tools' presets ask for.
func (b *builder) noteKept(project string, cache config.Path, storedAt string) {
	preset, isPresets := strings.CutPrefix(string(cache.Source), "preset ")
	isCache := cache.Source == builtIn || isPresets && slices.Contains(packagetool.Presets(), preset)
	b.kept = append(b.kept, cachestore.Kept{Project: project, Name: filepath.Base(storedAt), Path: cache.Path, IsData: !isCache})
}

// beginUse keeps a prune away from the project's stores, until [View.Discard].
func (v *View) beginUse() {
	var err error
	if v.use, err = cachestore.Begin(v.cacheStore, v.kept); err != nil && !isReadOnlyPlace(v.dirs.Cache, err) {
		v.Notices = append(v.Notices, fmt.Sprintf("egressbox cache prune may not know what this run keeps: %v", err))
	}
}
