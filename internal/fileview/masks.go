package fileview

import (
	"maps"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/sandbox"
)

// watchMasks has the sandbox watch each mount that the kernel drops if the host replaces the file under it.
func (b *builder) watchMasks(mounts layout) {
	b.masks = map[string]limit{}
	for _, l := range b.limits {
		mount, mounted := mounts[l.Path]
		outer := mounts.around(l.Path).level
		// A generated file is a mask where it keeps the host's from being written, as a submodule's config does.
		isMask := mounted && mount.level <= l.Level && mount.level < outer && (mount.Kind != sandbox.Generated || outer == access.Write)
		if _, known := b.masks[l.Path]; isMask && (!known || l.critical) {
			b.masks[l.Path] = l
		}
	}
	// A critical limit with no mount of its own rests on the one around it.
	for _, l := range b.limits {
		_, own := b.masks[l.Path]
		around := mounts.around(l.Path).Path
		if outer, ok := b.masks[around]; ok && !own && l.critical && !l.absent && !outer.critical {
			b.masks[around] = l
		}
	}
	for _, path := range slices.Sorted(maps.Keys(b.masks)) {
		b.Plan.Watched = append(b.Plan.Watched, sandbox.Watch{Path: path, Essential: b.masks[path].critical})
	}
}

// unheldLimits returns the absent paths to which the mounts leave more access than their limits allow.
func (v *View) unheldLimits() (unheld []limit) {
	mounts := make(layout, len(v.Plan.Mounts))
	for _, mount := range v.Plan.Mounts {
		mounts[mount.Path] = placed{Mount: mount}
	}
	missing := map[string]bool{}
	for _, path := range v.missing {
		missing[path] = true
	}
	for _, l := range v.limits {
		if mount := mounts.around(l.Path); l.absent && !missing[l.Path] && mount.Source == mount.Path && mount.Path != "" && (mount.Kind == sandbox.Writable || l.Level == access.None) {
			unheld = append(unheld, l)
		}
	}
	return unheld
}
