package overlay

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// A guard holds what an apply must not write: absolute, with slashes, and folded.
type guard struct {
	Paths []rawText `json:"paths"`
	Globs []rawText `json:"globs"`
}

// newGuard keeps both spellings of whatever is reached through a link.
func newGuard(project string, protected []config.Path) guard {
	var g guard
	add := func(list *[]rawText, spellings ...string) {
		for _, spelling := range spellings {
			if folded := rawText(fold(spelling)); !slices.Contains(*list, folded) {
				*list = append(*list, folded)
			}
		}
	}
	always := []config.Path{{Path: filepath.Join(project, ".git")}, {Path: filepath.Join(project, ".egressbox")}}
	for _, entry := range slices.Concat(always, protected) {
		if entry.IsGlob {
			base, pattern := doublestar.SplitPattern(entry.Path)
			add(&g.Globs, entry.Path)
			for _, spelling := range spellings(filepath.FromSlash(base)) {
				add(&g.Globs, path.Join(fsutil.EscapeGlob(spelling), pattern))
			}
		} else {
			add(&g.Paths, spellings(entry.Path)...)
		}
	}
	return g
}

// spellings returns name, and name with the links in each of its leading parts resolved.
func spellings(name string) []string {
	var all []string
	for head, tail := name, ""; ; head, tail = filepath.Dir(head), filepath.Join(filepath.Base(head), tail) {
		if resolved, err := filepath.EvalSymlinks(head); err == nil {
			all = append(all, filepath.ToSlash(filepath.Join(resolved, tail)))
			if resolved == head {
				return all
			}
		}
		if filepath.Dir(head) == head {
			return append(all, filepath.ToSlash(name))
		}
	}
}

// fold gives one spelling to names that some file system takes for the same.
func fold(name string) string {
	return norm.NFC.String(strings.Map(func(char rune) rune {
		if unicode.Is(unicode.Cf, char) { // HFS+ ignores these
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(char))
	}, name))
}

// refusal says why the entry must not be applied, or returns "".
func (g guard) refusal(project string, e entry, refuses func(string) bool) string {
	absolute := filepath.Join(project, filepath.FromSlash(string(e.Path)))
	folded := fold(filepath.ToSlash(absolute))
	// Replacing a folder or a link changes what every path below it means.
	redirects := e.Before.Kind == Symlink || e.After.Kind == Symlink || e.Before.Kind == Folder && e.removes()
	for _, protected := range g.Paths {
		if folded == string(protected) || isBelow(folded, string(protected)) {
			return "protected"
		}
		if redirects && isBelow(string(protected), folded) {
			return "on the way to a protected path"
		}
	}
	for _, glob := range g.Globs {
		for _, pattern := range []string{string(glob), string(glob) + "/**"} {
			if matched, err := doublestar.Match(pattern, folded); matched || err != nil {
				return "matched by a denyWrite pattern"
			}
		}
		if base, _ := doublestar.SplitPattern(string(glob)); e.After.Kind == Symlink && isBelow(base+"/", folded) {
			return "on the way to a protected path"
		}
	}
	if refuses != nil {
		for name := absolute; len(name) > len(project); name = filepath.Dir(name) {
			if refuses(name) {
				return "protected"
			}
		}
	}
	return ""
}

func isBelow(name, folder string) bool {
	return strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}
