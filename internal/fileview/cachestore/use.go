// Package cachestore knows the stores in which projects keep folders from run to run:
// whose each is, what it holds, whether a sandbox is using it, and how to remove it.
//
// All that belongs to one project's path starts with that path's digest:
//
//	DIGEST, DIGEST-confined    the stores, and with ".old-…" or ".new-…" those set aside
//	DIGEST.owner               which folder at that path they belong to
//	DIGEST.use                 a line for each kept folder; locked by each run, and touched by it
package cachestore

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	// Folder lies in egressbox's cache folder.
	Folder = "projects-v1"
	// ConfinedSuffix marks the store of the runs that may not change the project.
	ConfinedSuffix = "-confined"
	// OwnerSuffix marks the record of the very folder that the stores belong to.
	OwnerSuffix = ".owner"

	useSuffix = ".use"
)

// A Kept is one folder that a run asks for.
type Kept struct {
	Project string `json:"project"`
	// Name is that of the folder in the store which holds Path.
	Name string `json:"name"`
	Path string `json:"path"`
	// IsData says that no tool would fetch it again: an agent's history, or what the user keeps.
	IsData bool `json:"isData,omitempty"`
}

// A Use keeps a project's stores from being pruned, until it is closed or the process ends.
type Use struct{ lock *flock.Flock }

// Begin takes the path of a project's first store. It waits for a prune of that project.
func Begin(store string, folders []Kept) (*Use, error) {
	lock, _, err := lockUse(store, func(lock *flock.Flock) (bool, error) { return true, lock.RLock() })
	if err != nil {
		return nil, err
	}
	use, recorded := &Use{lock}, readUse(store)
	var lines bytes.Buffer
	for _, folder := range folders {
		if !slices.Contains(recorded, folder) {
			line, _ := json.Marshal(folder)
			lines.WriteString("\n" + string(line)) // a line that was cut short spoils no other
		}
	}
	if lines.Len() == 0 {
		err = os.Chtimes(lock.Path(), time.Time{}, time.Now())
	} else if file, openErr := os.OpenFile(lock.Path(), os.O_WRONLY|os.O_APPEND, 0); openErr != nil {
		err = openErr
	} else {
		_, err = lines.WriteTo(file)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		use.End()
		return nil, err
	}
	return use, nil
}

// End may be called on nil.
func (u *Use) End() {
	if u != nil {
		_ = os.Chtimes(u.lock.Path(), time.Time{}, time.Now()) // else it counts as last used at its start
		u.lock.Close()
	}
}

// lockUse starts again if a prune has removed the file meanwhile.
func lockUse(store string, take func(*flock.Flock) (bool, error)) (_ *flock.Flock, isTaken bool, _ error) {
	for {
		lock := flock.New(store + useSuffix)
		isTaken, err := take(lock)
		if fsutil.IsAbsent(err) {
			if err = os.MkdirAll(filepath.Dir(store), 0o700); err == nil {
				isTaken, err = take(lock)
			}
		}
		if err != nil || !isTaken {
			return nil, false, err
		}
		held, err := lock.Stat()
		named, namedErr := os.Stat(lock.Path())
		if err == nil && namedErr == nil && os.SameFile(held, named) {
			return lock, true, nil
		}
		lock.Close()
		if err != nil || namedErr != nil && !fsutil.IsAbsent(namedErr) {
			return nil, false, errors.Join(err, namedErr)
		}
	}
}

func readUse(store string) (folders []Kept) {
	content, _ := os.ReadFile(store + useSuffix) // without it, a folder is judged by its name
	for line := range bytes.Lines(content) {
		if folder := (Kept{}); json.Unmarshal(line, &folder) == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}
