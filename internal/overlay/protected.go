package overlay

import (
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fileview/protect"
)

// storedSet is a [protect.Set] in an overlay's record.
type storedSet struct {
	Paths []rawText `json:"paths"`
	Globs []rawText `json:"globs"`
}

func storeSet(project string, protected protect.Set) storedSet {
	protected = protected.Union(protect.New([]string{filepath.Join(project, ".git"), filepath.Join(project, ".egressbox")}, nil))
	return storedSet{convert[rawText](protected.Paths), convert[rawText](protected.Globs)}
}

func (s storedSet) load() protect.Set {
	return protect.Set{Paths: convert[string](s.Paths), Globs: convert[string](s.Globs)}
}

func convert[To, From ~string](texts []From) (converted []To) {
	for _, text := range texts {
		converted = append(converted, To(text))
	}
	return converted
}

// refusal says why the entry must not be applied, or returns "".
func refusal(protected protect.Set, project string, e entry) string {
	name := filepath.Join(project, filepath.FromSlash(string(e.Path)))
	// Replacing a folder or a link changes what every path below it means.
	redirects := e.Before.Kind == Symlink || e.After.Kind == Symlink || e.Before.Kind == Folder && e.removes()
	switch {
	case protected.HasPath(name):
		return "protected"
	case protected.HasGlob(name):
		return "matched by a denyWrite pattern"
	case redirects && protected.IsAbovePath(name), e.After.Kind == Symlink && protected.IsAboveGlob(name):
		return "on the way to a protected path"
	}
	return ""
}

const wasProtected = "moved from a protected path"

// movedFromProtected returns the changed paths of a copy whose files were copied from a protected
// path. The first release copied denied files too, and let a run rename the folders above them.
func (h *lockedRun) movedFromProtected(files *tree, changes changeSet, protected protect.Set) (map[rawText]bool, error) {
	if h.Method == Overlayfs {
		return nil, nil
	}
	identity := func(s stamp) stamp { return stamp{Inode: s.Inode, Size: s.Size, Modified: s.Modified} } // a rename keeps these
	paths := map[stamp][]rawText{}
	for _, e := range changes.Entries {
		if !e.After.hasContent() {
			continue
		}
		info, _, err := files.lstat(string(e.Path))
		if err != nil {
			return nil, err
		}
		if info != nil {
			id := identity(stampOf(info))
			paths[id] = append(paths[id], e.Path)
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	manifest, err := load[[]manifestEntry](h.path(manifestFile))
	moved := map[rawText]bool{}
	for _, was := range manifest {
		for _, name := range paths[identity(was.InCopy)] {
			if name != was.Path && refusal(protected, string(h.Project), entry{Path: was.Path}) != "" {
				moved[name] = true
			}
		}
	}
	return moved, err
}
