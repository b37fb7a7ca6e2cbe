// Package hosttrust answers one question: could a sandbox have written this?
//
// A [Record] knows the folders that sandboxes can or once could write, a [Walker]
// follows links, and a [Host] finds and starts the programs that run outside every
// sandbox. No other package starts one.
package hosttrust

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// recordFolder lies in the state folder, and holds a file for each path, named by its [Digest].
const recordFolder = "writable-v1"

// A Record knows what any sandbox could have written: the paths that earlier runs
// stored, and those given to [Record.With]. The zero value knows none.
type Record struct {
	folder  string
	current []Resolved
	files   Walker
	names   Speller
}

// NewRecord returns the record in a state folder. Sandboxes keep their caches in cacheDir.
func NewRecord(stateDir, cacheDir string) Record {
	return Record{folder: filepath.Join(stateDir, recordFolder)}.With(cacheDir)
}

// With returns a record that counts these paths too, without storing them. An empty one is skipped.
func (r Record) With(paths ...string) Record {
	r.current = slices.Clip(r.current)
	for _, path := range paths {
		if path != "" {
			r.current = append(r.current, r.files.Resolve(r.spell(path)))
		}
	}
	return r
}

// Using returns a record that shares a walker's picture of the file system, or with nil looks afresh each time.
func (r Record) Using(files Walker) Record {
	r.files, r.names = files, NewSpeller(nil)
	return r
}

func (r Record) spell(path string) string {
	if runtime.GOOS != "darwin" {
		return path
	} else if r.files == nil {
		r.names = NewSpeller(nil)
	}
	return r.names.Spell(path)
}

// Digest returns the name under which what belongs to a path is stored.
func Digest(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:12])
}

// Store tells every later run that a sandbox can write at a path with no link in it.
func (r Record) Store(path string) error {
	file := filepath.Join(r.folder, Digest(path))
	if _, err := os.Lstat(file); err == nil {
		return nil
	}
	if err := os.MkdirAll(r.folder, 0o700); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(path+"\n"), 0o600)
}

// PathOf returns the stored path that has a [Digest], or "".
func (r Record) PathOf(digest string) string {
	content, _ := os.ReadFile(filepath.Join(r.folder, digest))
	if path := strings.TrimSuffix(string(content), "\n"); Digest(path) == digest {
		return path
	}
	return ""
}

// Lists reports whether that very path was stored, or whether that cannot be checked.
func (r Record) Lists(path string) bool {
	return r.folder != "" && !fsutil.IsAbsent(r.files.Lstat(filepath.Join(r.folder, Digest(path))).Err)
}

// Covers reports whether a sandbox could have written a path with no link before its last name.
func (r Record) Covers(path string) bool {
	for below, path := "", r.spell(path); path != below; below, path = path, filepath.Dir(path) {
		// A bind mount, or a file system that ignores case, gives a folder a second name.
		info := r.files.Lstat(path).Info
		isCurrent := func(folder Resolved) bool { return folder.Path == path || os.SameFile(folder.Info, info) }
		if slices.ContainsFunc(r.current, isCurrent) || r.Lists(path) {
			return true
		}
	}
	return false
}

// PlantedLink returns a link on the way that a sandbox could have made, or "".
func (r Record) PlantedLink(way Resolved) string {
	for _, link := range way.Links {
		if r.couldReplace(link.Path) {
			return link.Path
		}
	}
	return ""
}

func (r Record) couldReplace(name string) bool {
	switch folder := filepath.Dir(name); {
	case folder == "/":
		return false // no sandbox has the real / as a writable folder
	case runtime.GOOS == "darwin":
		return r.Covers(name)
	default:
		// A mount point cannot be replaced, so a link in the place of a project that has moved is the user's.
		return r.Covers(folder)
	}
}

// CouldWrite reports whether a sandbox could have chosen what a path holds, or
// where it leads. That is true of every relative path.
func (r Record) CouldWrite(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	if r.files == nil {
		r = r.Using(Walker{})
	}
	way := r.files.Resolve(path)
	return way.Loops || r.Covers(way.Path) || r.PlantedLink(way) != "" || slices.ContainsFunc(way.backedOut, r.couldReplace)
}
