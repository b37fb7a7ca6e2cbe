// Package protect matches paths against those that a sandbox must not change,
// under every spelling that a link or a file system could give them.
package protect

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// A Set holds paths and doublestar patterns, each with all that lies below it.
// They are absolute, with slashes, and folded. The zero value protects nothing.
type Set struct{ Paths, Globs []string }

// New makes a set of absolute paths and patterns, which need not exist.
func New(paths, globs []string) Set {
	var s Set
	files := hosttrust.Walker{}
	for _, name := range paths {
		s.Paths = append(s.Paths, spellings(files, name)...)
	}
	for _, glob := range globs {
		base, pattern := doublestar.SplitPattern(glob)
		s.Globs = append(s.Globs, Fold(glob))
		for _, spelling := range spellings(files, filepath.FromSlash(base)) {
			s.Globs = append(s.Globs, path.Join(fsutil.EscapeGlob(spelling), Fold(pattern)))
		}
	}
	return s.Union(Set{})
}

// Union returns what either set protects.
func (s Set) Union(other Set) Set {
	merged := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Set{merged(s.Paths, other.Paths), merged(s.Globs, other.Globs)}
}

// spellings returns name, and name with the links in each of its leading parts resolved.
func spellings(files hosttrust.Walker, name string) (all []string) {
	for head, tail := name, ""; ; head, tail = filepath.Dir(head), filepath.Join(filepath.Base(head), tail) {
		resolved := files.Resolve(head).Path
		if all = append(all, Fold(filepath.Join(resolved, tail))); resolved == head || filepath.Dir(head) == head {
			return all
		}
	}
}

// Fold gives one spelling to names that some file system takes for the same.
func Fold(name string) string {
	return norm.NFC.String(strings.Map(func(char rune) rune {
		if unicode.Is(unicode.Cf, char) { // HFS+ ignores these
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(char))
	}, filepath.ToSlash(name)))
}

// HasPath reports whether an absolute name is one of the paths, or lies below one.
func (s Set) HasPath(name string) bool {
	name = Fold(name)
	return slices.ContainsFunc(s.Paths, func(protected string) bool { return fsutil.Within(name, protected) })
}

// HasGlob is [Set.HasPath] for the patterns. A faulty one matches everything.
func (s Set) HasGlob(name string) bool {
	name = Fold(name)
	return slices.ContainsFunc(s.Globs, func(glob string) bool {
		whole, err := doublestar.Match(glob, name)
		return whole || err != nil || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// IsAbovePath reports whether one of the paths is reached through name.
func (s Set) IsAbovePath(name string) bool {
	name = Fold(name)
	return slices.ContainsFunc(s.Paths, func(protected string) bool { return fsutil.Within(protected, name) })
}

// IsAboveGlob reports whether the folder in which a pattern starts is reached through name.
func (s Set) IsAboveGlob(name string) bool {
	name = Fold(name)
	return slices.ContainsFunc(s.Globs, func(glob string) bool {
		base, _ := doublestar.SplitPattern(glob)
		return fsutil.Within(base, name)
	})
}
