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
