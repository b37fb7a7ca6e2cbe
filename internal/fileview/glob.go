package fileview

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
)

const maxGlobEntries = 5_000_000

// addGlob limits each existing match. It enters only folders where the limit would take something away.
func (b *builder) addGlob(pattern string, l limit) error {
	_, err := b.walkGlob(pattern, l)
	l.Path, l.Effect = pattern, access.Limit
	b.Rules.Globs = append(b.Rules.Globs, l.Rule)
	return err
}

// walkGlob follows all of a glob's alternatives at once, and returns how many names it looked at.
func (b *builder) walkGlob(pattern string, l limit) (entries int, _ error) {
	if !doublestar.ValidatePattern(pattern) {
		return 0, errors.New("this is not a valid glob; close each [ and {, or put \\ before it")
	}
	tree, plainPaths, err := parseGlob(pattern)
	if err != nil {
		return 0, err
	}
	for _, path := range plainPaths {
		b.addLimit(b.files.Resolve(path), l)
	}
	w := globWalk{builder: b, pattern: pattern, limit: l, toGrants: map[string][]string{}, visited: map[globState]bool{}}
	for _, rule := range b.Rules.All() {
		if rule.Effect == access.Grant && b.Rules.At(rule.Path).Level > l.Level {
			for path := rule.Path; path != filepath.Dir(path); path = filepath.Dir(path) {
				w.toGrants[filepath.Dir(path)] = append(w.toGrants[filepath.Dir(path)], path)
			}
		}
	}
	err = w.arrive("/", []globState{{tree, "/"}})
	return w.entries, err
}

type globWalk struct {
	*builder
	pattern string
	limit   limit
	// toGrants has, for a folder, the paths in it that lead to more access than the limit leaves.
	toGrants map[string][]string
	visited  map[globState]bool
	entries  int
}

// A globState is a path that matches a glob up to a node.
type globState struct {
	*globNode
	// path keeps the links that the glob names after its last wildcard, since those are guarded.
	path string
}

// arrive limits a path if an alternative ends there, and goes on with the others.
func (w *globWalk) arrive(path string, states []globState) error {
	p := w.files.Resolve(path)
	var onward []globState
	for _, s := range states {
		if p.Locked != "" && w.writable(p.Locked) || s.isLast {
			if err := w.checkHeld(filepath.Dir(s.path)); err != nil {
				return err
			}
			if match := (globState{path: s.path}); (p.Exists() || p.Locked != "") && w.isNew(match) {
				w.addLimit(w.files.Resolve(s.path), w.limit)
			}
		}
		if s.isWildcard {
			s.path = p.Path
		}
		if len(s.next) > 0 && w.isNew(s) {
			onward = append(onward, s)
		}
	}
	switch {
	case len(onward) == 0:
		return nil
	case p.IsFolder():
		return w.walk(p.Path, onward)
	default:
		return w.checkHeld(p.Path)
	}
}

func (w *globWalk) isNew(s globState) bool {
	seen := w.visited[s]
	w.visited[s] = true
	return !seen
}

// walk goes one name down from a folder with no link in its path.
func (w *globWalk) walk(folder string, states []globState) error {
	var entries []fs.DirEntry
	var isWhole bool
	if w.Rules.At(folder).Level <= w.limit.Level && w.toGrants[folder] == nil {
		states = slices.DeleteFunc(states, globState.isAnyDepth)
	} else if slices.ContainsFunc(states, globState.needsListing) {
		if err := w.checkHeld(folder); err != nil {
			return err
		}
		entries, isWhole = w.list(folder)
		for i := 0; i < len(states); i++ {
			// ** also stands for no folder at all.
			if s := (globState{states[i].next[anyDepth], folder}); s.globNode != nil && w.isNew(s) {
				states = append(states, s)
			}
		}
	}
	below := map[string][]globState{}
	for _, s := range states {
		step := func(name string, node *globNode) {
			below[name] = append(below[name], globState{node, filepath.Join(s.path, name)})
		}
		for _, entry := range entries {
			if s.isAnyDepth() && entry.IsDir() {
				step(entry.Name(), s.globNode)
			}
			s.match(entry.Name(), step)
		}
		if !isWhole {
			for _, node := range s.next {
				if !node.isWildcard {
					step(node.name, node)
					w.entries++
				}
			}
		}
	}
	if w.entries += len(entries); w.entries > maxGlobEntries {
		return fmt.Errorf("the glob goes through more than %d files; narrow it", maxGlobEntries)
	}
	for _, name := range slices.Sorted(maps.Keys(below)) {
		if err := w.arrive(filepath.Join(folder, name), below[name]); err != nil {
			return err
		}
	}
	return nil
}

func (w *globWalk) list(folder string) (entries []fs.DirEntry, isWhole bool) {
	entries, err := os.ReadDir(folder)
	switch info := w.files.Lstat(folder).Info; {
	case err == nil:
		return entries, true
	case !w.visible(folder):
		for _, path := range slices.Compact(slices.Sorted(slices.Values(w.toGrants[folder]))) {
			if info := w.files.Lstat(path).Info; info != nil {
				entries = append(entries, fs.FileInfoToDirEntry(info))
			}
		}
		return entries, false
	case !fsutil.IsAbsent(err) && (fsutil.Owner(info) == os.Getuid() || info.Mode()&0o011 != 0):
		// What cannot be listed may still hold a match that can be opened by name.
		w.notice("%s cannot be listed, so %s (%s) covers all of it", folder, w.limit.Name, w.limit.Source)
		w.addLimit(w.files.Resolve(folder), w.limit)
	}
	return nil, false
}

// checkHeld refuses a glob at a place where the sandbox could make a new match.
func (w *globWalk) checkHeld(path string) error {
	if w.in.Settings.Filesystem.GlobsMatchExistingOnly || !w.writable(path) {
		return nil
	}
	advice := "name the paths instead"
	if !strings.ContainsAny(w.pattern, "*?") {
		advice = `write \\[ for a bracket in a name`
	}
	return fmt.Errorf("the glob reaches into %s, which is writable, and Linux cannot hold it for files made later; "+
		`%s, or accept that with "filesystem": {"globsMatchExistingOnly": true}`, w.Rules.At(path).Rule.Path, advice)
}
