package hosttrust

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

const separator = string(filepath.Separator)

// A Link is a symbolic link. Its Path passes through no other.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// Resolved says where a path leads, and by which way.
type Resolved struct {
	Path  string      // passes through no link
	Info  fs.FileInfo // nil if nothing is there
	Links []Link      // those met on the way
	Loops bool        // then Path is the link that was given up on
	// Locked is a folder on the way that could not be searched.
	Locked string
	// backedOut are the folders that a ".." left. A link in the place of one would change the way.
	backedOut []string
}

// Exists reports whether anything is there.
func (r Resolved) Exists() bool { return r.Info != nil }

// IsFolder reports whether a folder is there.
func (r Resolved) IsFolder() bool { return r.Info != nil && r.Info.IsDir() }

// IsFile reports whether a regular file is there.
func (r Resolved) IsFile() bool { return r.Info != nil && r.Info.Mode().IsRegular() }

// A Walker follows links. It remembers what it saw, so that a plan costs one call
// for each name and rests on one picture of the file system. A nil one remembers nothing.
type Walker map[string]Entry

// An Entry is what lies at one name.
type Entry struct {
	Info   fs.FileInfo
	Target string // of a link
	Err    error
}

// Lstat does not follow a link at the path's last name.
func (w Walker) Lstat(path string) Entry {
	seen, known := w[path]
	if known {
		return seen
	}
	seen.Info, seen.Err = os.Lstat(path)
	if seen.Err == nil && seen.Info.Mode()&fs.ModeSymlink != 0 {
		seen.Target, seen.Err = os.Readlink(path)
	}
	if w != nil {
		w[path] = seen
	}
	return seen
}

// Resolve is [Walker.Resolve] on the file system as it is now.
func Resolve(path string) Resolved { return Walker(nil).Resolve(path) }

// Resolve follows an absolute path as the kernel would. What does not exist is kept as written.
func (w Walker) Resolve(path string) Resolved {
	var r Resolved
	rest := r.startAt(path)
	for rest != "" {
		var name string
		if name, rest, _ = strings.Cut(rest, separator); name == "" {
			continue
		} else if name == ".." {
			r.backedOut = append(r.backedOut, r.Path)
		}
		next := filepath.Join(r.Path, name)
		switch seen := w.Lstat(next); {
		case seen.Target == "":
			if r.Locked == "" && errors.Is(seen.Err, fs.ErrPermission) {
				r.Locked = r.Path
			}
			r.Path = next
		case len(r.Links) == maxLinks:
			r.Path, r.Loops = next, true
			return r
		default:
			r.Links = append(r.Links, Link{next, seen.Target})
			rest = r.startAt(seen.Target) + separator + rest
		}
	}
	r.Info = w.Lstat(r.Path).Info
	return r
}

// startAt goes back to the top for an absolute path, and returns the names to follow.
func (r *Resolved) startAt(path string) string {
	volume := filepath.VolumeName(path)
	if filepath.IsAbs(path) {
		r.Path = volume + separator
	}
	return filepath.FromSlash(path[len(volume):])
}
