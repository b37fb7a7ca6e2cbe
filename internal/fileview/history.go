package fileview

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// historyFolder lies in the state folder.
const historyFolder = "writable-v1"

// A history knows what any sandbox could have written: this run's writable
// paths, and those of earlier runs, each of which left a record named after it.
type history struct {
	folder string
	now    []string
}

func (h history) recordOf(path string) string { return filepath.Join(h.folder, digest(path)) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// recorded counts a record that cannot be checked as one.
func (h history) recorded(files resolver, path string) bool {
	// The resolver remembers the answer under a key that is no path.
	seen, ok := files["record of "+path]
	if !ok {
		_, seen.err = os.Lstat(h.recordOf(path))
		files["record of "+path] = seen
	}
	return !fsutil.IsAbsent(seen.err)
}

// exposed reports whether a sandbox could have written a path with no link before its last name.
func (h history) exposed(files resolver, path string) bool {
	if slices.ContainsFunc(h.now, func(folder string) bool { return fsutil.Within(path, folder) }) {
		return true
	}
	for {
		if h.recorded(files, path) {
			return true
		}
		parent := filepath.Dir(path)
		if parent == path {
			return false
		}
		path = parent
	}
}

// plantedLink returns a link on the way to a place that a sandbox could have made, or "".
func (h history) plantedLink(files resolver, p place) string {
	for _, l := range p.links {
		// A mount point cannot be replaced, so a link in the place of a project that has moved is the user's.
		decisive := filepath.Dir(l.Path)
		if runtime.GOOS == "darwin" {
			decisive = l.Path
		}
		// No sandbox has the real / as a writable folder.
		if filepath.Dir(l.Path) != "/" && h.exposed(files, decisive) {
			return l.Path
		}
	}
	return ""
}

func (h history) record(path string) error {
	record := h.recordOf(path)
	if _, err := os.Lstat(record); err == nil {
		return nil
	}
	if err := os.MkdirAll(h.folder, 0o700); err != nil {
		return err
	}
	return os.WriteFile(record, []byte(path+"\n"), 0o600)
}

// writablePaths returns what this run must record. A repository's config has a
// record of its own, since it is usually read-only in a writable project.
func (v *View) writablePaths() (paths []string) {
	for _, rule := range v.Rules.All() {
		if rule.Effect != access.Grant || rule.Level != access.Write {
			continue
		}
		paths = append(paths, rule.Path)
		config := filepath.Join(rule.Path, ".git", "config")
		if rule.Path == v.gitDir {
			config = filepath.Join(v.gitDir, "config")
		}
		if v.Rules.At(config).Level == access.Write || rule.Path == v.root && v.gitDir == "" && !v.replaced {
			paths = append(paths, config)
		}
	}
	return paths
}

// GitConfigWasWritable reports whether an earlier sandbox could have chosen the project's remotes.
func (v *View) GitConfigWasWritable() bool {
	if v.gitDir == "" {
		return false
	}
	files, gitDir := resolver{}, v.gitDir
	// A submodule's folder is as safe as the .git that it lies in.
	top, _, isDotGit := strings.Cut(gitDir+"/", "/.git/")
	if isDotGit {
		gitDir = filepath.Join(top, ".git")
	}
	return v.history.recorded(files, filepath.Join(v.gitDir, "config")) || v.history.recorded(files, filepath.Join(gitDir, "config")) ||
		v.history.exposed(files, filepath.Dir(filepath.Clean(top)))
}

// WasWritable returns a function that reports whether a path with no link in it
// lies in the project, or where an earlier sandbox could write.
func WasWritable(d dirs.Dirs, project string) func(path string) bool {
	return func(path string) bool {
		known := history{folder: filepath.Join(d.State, historyFolder), now: []string{project}}
		if runtime.GOOS == "darwin" {
			names := newSpeller(nil)
			path, known.now[0] = names.spell(path), names.spell(project)
		}
		return known.exposed(resolver{}, path)
	}
}
