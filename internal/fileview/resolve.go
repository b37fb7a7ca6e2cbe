package fileview

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

type link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// A place is where a path leads.
type place struct {
	path  string      // passes through no link
	info  fs.FileInfo // nil if nothing is there
	links []link      // those met on the way
	loops bool        // then path is the link that was given up on
	// locked is a folder on the way that could not be searched.
	locked string
}

func (p place) exists() bool   { return p.info != nil }
func (p place) isFolder() bool { return p.info != nil && p.info.IsDir() }
func (p place) isFile() bool   { return p.info != nil && p.info.Mode().IsRegular() }

// A resolver remembers what it saw, so that a plan costs one call for each
// name and rests on one picture of the file system.
type resolver map[string]sighting

type sighting struct {
	info   fs.FileInfo
	target string
	err    error
}

func (r resolver) look(path string) sighting {
	seen, ok := r[path]
	if !ok {
		seen.info, seen.err = os.Lstat(path)
		if seen.err == nil && seen.info.Mode()&fs.ModeSymlink != 0 {
			seen.target, seen.err = os.Readlink(path)
		}
		r[path] = seen
	}
	return seen
}

// resolve follows an absolute path as the kernel would. What does not exist is kept as written.
func (r resolver) resolve(path string) place {
	const separator = string(filepath.Separator)
	top := filepath.VolumeName(path) + separator
	p := place{path: top}
	for rest := path[len(top)-1:]; rest != ""; {
		var name string
		if name, rest, _ = strings.Cut(rest, separator); name == "" {
			continue
		}
		next := filepath.Join(p.path, name)
		switch seen := r.look(next); {
		case seen.err != nil:
			if p.locked == "" && errors.Is(seen.err, fs.ErrPermission) {
				p.locked = p.path
			}
			p.path = next
		case seen.target == "":
			p.path = next
		case len(p.links) == fsutil.MaxLinks:
			p.path, p.loops = next, true
			return p
		default:
			p.links = append(p.links, link{next, seen.target})
			if filepath.IsAbs(seen.target) {
				p.path = top
			}
			rest = seen.target + separator + rest
		}
	}
	p.info = r.look(p.path).info
	return p
}
