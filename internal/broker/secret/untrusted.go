package secret

import (
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// Untrusted tells what a sandbox could have written.
type Untrusted struct {
	// Places are files and folders that count whatever Writable says.
	Places []string
	// Writable knows the rest, such as what earlier runs were granted. It may be nil.
	Writable func(path string) bool
}

// reaches reports whether path, its target or a link on the way is in an untrusted place.
func (u Untrusted) reaches(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return u.holds(path) || err == nil && (u.holds(resolved) || u.holdsLink(path, fsutil.MaxLinks))
}

// holdsLink reports whether a link on the way to path lies in an untrusted folder.
func (u Untrusted) holdsLink(path string, linksLeft int) bool {
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		folder, err := filepath.EvalSymlinks(filepath.Dir(path))
		if !filepath.IsAbs(target) {
			target = filepath.Join(folder, target)
		}
		if err != nil || linksLeft == 0 || u.holds(folder) || u.holdsLink(target, linksLeft-1) {
			return true
		}
	}
	return false
}

// holds compares files and not names, which links and case would defeat.
func (u Untrusted) holds(path string) bool {
	if u.Writable != nil && u.Writable(path) {
		return true
	}
	var places []os.FileInfo
	for _, place := range u.Places {
		if info, err := os.Stat(place); err == nil {
			places = append(places, info)
		}
	}
	for path = filepath.Clean(path); ; path = filepath.Dir(path) {
		info, err := os.Stat(path)
		for _, place := range places {
			if err == nil && os.SameFile(info, place) {
				return true
			}
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}
