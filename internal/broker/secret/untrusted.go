package secret

import (
	"os"
	"path/filepath"
)

// Untrusted lists the files and folders that a sandbox could have written.
type Untrusted []string

// reaches reports whether path, or the target of its links, is in an untrusted place.
func (u Untrusted) reaches(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return u.holds(path) || err == nil && u.holds(resolved)
}

// holds compares files and not names, which links and case would defeat.
func (u Untrusted) holds(path string) bool {
	var places []os.FileInfo
	for _, place := range u {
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
