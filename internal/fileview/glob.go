package fileview

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	maxGlobAlternatives = 256
	maxGlobEntries      = 5_000_000
)

// addGlob limits each existing match. It enters only folders where the limit would take something away.
func (b *builder) addGlob(pattern string, l limit) error {
	if !doublestar.ValidatePattern(pattern) {
		return errors.New("this is not a valid glob; close each [ and {, or put \\ before it")
	}
	alternatives, err := expandBraces(pattern)
	if err != nil {
		return err
	}
	w := globWalk{builder: b, limit: l}
	for _, rule := range b.Rules.All() {
		if rule.Effect == access.Grant && b.Rules.At(rule.Path).Level > l.Level {
			w.grants = append(w.grants, rule.Path)
		}
	}
	for _, alternative := range alternatives {
		// All that is in a folder is the folder, which a mount does hold.
		w.segments = strings.Split(strings.Trim(strings.TrimSuffix(alternative, "/**"), "/"), "/")
		w.visited = map[globVisit]bool{}
		if err := w.walk("/", 0); err != nil {
			return err
		}
	}
	l.Path, l.Effect = pattern, access.Limit
	b.Rules.Globs = append(b.Rules.Globs, l.Rule)
	return nil
}

type globWalk struct {
	*builder
	limit    limit
	grants   []string
	segments []string
	visited  map[globVisit]bool
	entries  int
}

type globVisit struct {
	folder  string
	segment int
}

func (w *globWalk) matters(folder string) bool {
	return w.Rules.At(folder).Level > w.limit.Level ||
		slices.ContainsFunc(w.grants, func(grant string) bool { return fsutil.Within(grant, folder) })
}

// walk matches the segments from the given one on, below a folder with no link in its path.
func (w *globWalk) walk(folder string, segment int) error {
	literal := segment
	for literal < len(w.segments) && !hasWildcard(w.segments[literal]) {
		literal++
	}
	if literal > segment {
		names, _ := fsutil.GlobPrefix(strings.Join(w.segments[segment:literal], "/"))
		return w.arrive(filepath.Join(folder, names), literal)
	}
	if w.visited[globVisit{folder, segment}] || !w.matters(folder) {
		return nil
	}
	w.visited[globVisit{folder, segment}] = true
	if err := w.checkHeld(folder); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	if err != nil && !w.visible(folder) {
		entries = w.towardsGrants(folder)
	} else if err != nil && !fsutil.IsAbsent(err) {
		// What cannot be listed may still hold a match that can be opened by name.
		if info := w.files.Lstat(folder).Info; info != nil && (fsutil.Owner(info) == os.Getuid() || info.Mode()&0o011 != 0) {
			w.notice("%s cannot be listed, so %s (%s) covers all of it", folder, w.limit.Name, w.limit.Source)
			w.addLimit(w.files.Resolve(folder), w.limit)
		}
		return nil
	}
	if w.entries += len(entries); w.entries > maxGlobEntries {
		return fmt.Errorf("the glob goes through more than %d files; narrow it", maxGlobEntries)
	}
	return w.match(folder, entries, segment)
}

// towardsGrants lists all that matters of a folder that is not in the view.
func (w *globWalk) towardsGrants(folder string) []fs.DirEntry {
	var entries []fs.DirEntry
	for _, path := range w.grants {
		for path != "/" && filepath.Dir(path) != folder {
			path = filepath.Dir(path)
		}
		if info := w.files.Lstat(path).Info; path != "/" && info != nil {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
	}
	return entries
}

func (w *globWalk) match(folder string, entries []fs.DirEntry, segment int) error {
	if segment == len(w.segments) {
		return w.arrive(folder, segment)
	}
	anyDepth := w.segments[segment] == "**"
	if anyDepth {
		if err := w.match(folder, entries, segment+1); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		var err error
		switch {
		case anyDepth && entry.IsDir():
			err = w.walk(filepath.Join(folder, entry.Name()), segment)
		case !anyDepth && doublestar.MatchUnvalidated(w.segments[segment], entry.Name()):
			err = w.arrive(filepath.Join(folder, entry.Name()), segment+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// arrive goes on from a path that matches the segments before the given one.
func (w *globWalk) arrive(path string, segment int) error {
	p := w.files.Resolve(path)
	switch {
	case p.Locked != "" && w.writable(p.Locked), segment == len(w.segments):
		literal := !slices.ContainsFunc(w.segments, hasWildcard)
		if !literal {
			if err := w.checkHeld(filepath.Dir(path)); err != nil {
				return err
			}
		}
		if literal || p.Exists() || p.Locked != "" {
			w.addLimit(p, w.limit)
		}
		return nil
	case p.IsFolder():
		return w.walk(p.Path, segment)
	}
	return w.checkHeld(p.Path)
}

// checkHeld refuses a glob at a place where the sandbox could make a new match.
func (w *globWalk) checkHeld(path string) error {
	if w.in.Settings.Filesystem.GlobsMatchExistingOnly || !w.writable(path) {
		return nil
	}
	advice := "name the paths instead"
	if !strings.ContainsAny(strings.Join(w.segments, ""), "*?") {
		advice = `write \\[ for a bracket in a name`
	}
	return fmt.Errorf("the glob reaches into %s, which is writable, and Linux cannot hold it for files made later; "+
		`%s, or accept that with "filesystem": {"globsMatchExistingOnly": true}`, w.Rules.At(path).Rule.Path, advice)
}

func hasWildcard(segment string) bool {
	_, found := fsutil.GlobPrefix(segment)
	return found
}

// expandBraces spells out {a,b}, whose parts may hold slashes.
func expandBraces(pattern string) ([]string, error) {
	var done []string
	for pending := []string{pattern}; len(pending) > 0; {
		next := pending[0]
		pending = pending[1:]
		cuts := firstBraces(next)
		if cuts == nil {
			done = append(done, next)
		}
		for i := 1; i < len(cuts); i++ {
			pending = append(pending, next[:cuts[0]]+next[cuts[i-1]+1:cuts[i]]+next[cuts[len(cuts)-1]+1:])
		}
		if len(done)+len(pending) > maxGlobAlternatives {
			return nil, fmt.Errorf("the glob has more than %d alternatives; split it", maxGlobAlternatives)
		}
	}
	return done, nil
}

// firstBraces returns the positions of the first {, its commas and its }.
func firstBraces(pattern string) []int {
	var cuts []int
	depth, inClass := 0, false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 0:
			if depth--; depth == 0 {
				return append(cuts, i)
			}
		}
	}
	return nil
}
