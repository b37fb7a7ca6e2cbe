package fileview

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/sandbox"
)

// maxMounts leaves room for the most submodules that a repository may have.
const maxMounts = 10_000

// A layout is the mounts so far, by path.
type layout map[string]placed

type placed struct {
	sandbox.Mount
	// level is the access to the host's files that the mount gives.
	level access.Level
}

// around returns the nearest mount above a path. There is never one at /.
func (l layout) around(path string) placed {
	for end := strings.LastIndexByte(path, '/'); end > 0; end = strings.LastIndexByte(path[:end], '/') {
		if mount, ok := l[path[:end]]; ok {
			return mount
		}
	}
	return placed{}
}

// render turns the rules into mounts: one wherever the verdict changes.
func (b *builder) render() error {
	mounts := make(layout, 48)
	var previous string
	for _, rule := range b.Rules.All() {
		if rule.Path == previous {
			continue
		}
		previous = rule.Path
		if mount, ok := b.mountFor(rule.Path, mounts.around(rule.Path)); ok {
			mounts[rule.Path] = mount
		}
	}
	for path, content := range b.made {
		if mounts.around(path).Kind != sandbox.HiddenFolder && mounts[path].Kind != sandbox.HiddenFile {
			mounts[path] = placed{Mount: sandbox.Mount{Kind: sandbox.Generated, Path: path, Content: content}}
		}
	}
	for path, target := range b.links {
		outer := mounts.around(path)
		if _, taken := mounts[path]; !taken && outer.level == access.None && outer.Kind != sandbox.HiddenFolder && (!isKernelPath(path) || b.devices[path]) {
			mounts[path] = placed{Mount: sandbox.Mount{Kind: sandbox.Symlink, Path: path, Source: target}}
		} else {
			delete(b.links, path)
		}
	}
	b.pin(mounts)
	if len(mounts) > maxMounts {
		return fmt.Errorf("the file rules need %d mounts, and %d is the most; deny whole folders instead of many files", len(mounts), maxMounts)
	}
	for _, path := range slices.Sorted(maps.Keys(mounts)) {
		b.Plan.Mounts = append(b.Plan.Mounts, mounts[path].Mount)
	}
	b.watchMasks(mounts)
	return nil
}

func (b *builder) mountFor(path string, outer placed) (mount placed, needed bool) {
	verdict := b.Rules.At(path)
	mount = placed{sandbox.Mount{Path: path}, verdict.Level}
	info := b.files.Lstat(path).Info
	switch {
	case outer.Kind == sandbox.HiddenFolder:
		return mount, false
	case verdict.Private && b.caches[path] != "":
		mount.Kind, mount.Source = sandbox.Writable, b.caches[path]
	case verdict.Private && (verdict.Rule.Path == path && verdict.Rule.Effect == access.Private || path == b.home || outer.level > access.None || slices.Contains(scratchFolders[:], path)):
		mount.Kind = sandbox.Scratch
		return mount, info != nil || outer.level == access.None
	case b.replaced && path == b.root && verdict.Level == access.Write:
		mount.Mount = *b.in.ProjectMount
		mount.Path = path
	case verdict.Level == outer.level:
		return mount, false
	case info == nil && !slices.Contains(b.missing, path):
		// A mount would create it on the host.
		return mount, false
	default:
		mount = inPlace(path, verdict.Level, info != nil && !info.IsDir())
	}
	return mount, true
}

// inPlace returns the mount that gives so much access to the host's own path.
func inPlace(path string, level access.Level, isFile bool) placed {
	switch {
	case level == access.Write:
		return placed{sandbox.Mount{Kind: sandbox.Writable, Path: path, Source: path}, level}
	case level == access.Read:
		return placed{sandbox.Mount{Kind: sandbox.ReadOnly, Path: path, Source: path}, level}
	case isFile:
		return placed{sandbox.Mount{Kind: sandbox.HiddenFile, Path: path}, level}
	default:
		return placed{sandbox.Mount{Kind: sandbox.HiddenFolder, Path: path}, level}
	}
}

// pin mounts each writable folder above a mount onto itself. A mount point
// cannot be renamed, so the protected path cannot be moved away and made anew.
func (b *builder) pin(mounts layout) {
	for _, path := range slices.Collect(maps.Keys(mounts)) {
		outer := mounts.around(path)
		// Overlayfs renames no folder that the project has, and a pin there would lead to the host's files.
		if outer.level != access.Write || outer.Kind == sandbox.Overlay {
			continue
		}
		for folder := filepath.Dir(path); folder != outer.Path; folder = filepath.Dir(folder) {
			mounts[folder] = placed{sandbox.Mount{Kind: sandbox.Writable, Path: folder, Source: outer.Source + folder[len(outer.Path):]}, access.Write}
		}
	}
}
