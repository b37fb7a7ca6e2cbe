package cachestore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// prunedMark is in the name of a store that is being removed.
const prunedMark = ".pruned-"

// ErrInUse is why a store stays while its project has a sandbox.
var ErrInUse = errors.New("a sandbox is using it")

// A DataError is why a store stays unless the removal is forced.
type DataError struct{ Paths []string }

func (e *DataError) Error() string {
	return fmt.Sprintf("it holds %s, which nothing would fetch again", strings.Join(e.Paths, ", "))
}

// DataPaths returns those of all its parts.
func (s Store) DataPaths() (paths []string) {
	for _, part := range s.Parts {
		paths = append(paths, part.DataPaths...)
	}
	return paths
}

// CheckRemoval returns [ErrInUse] or a [*DataError] if the store would stay.
func (s Store) CheckRemoval(force bool) error {
	if s.IsInUse {
		return ErrInUse
	} else if paths := s.DataPaths(); len(paths) > 0 && !force && !strings.Contains(s.ID, prunedMark) {
		return &DataError{paths}
	}
	return nil
}

// Remove deletes a store whole, unless [Store.CheckRemoval] objects to it as it is now.
func (s Store) Remove(force bool) error {
	lock, isFree, err := lockUse(s.first(), (*flock.Flock).TryLock)
	if err != nil {
		return err
	} else if !isFree {
		return ErrInUse
	}
	s.IsInUse = mountedDigests()[digestOf(s.ID)]
	s.describe(false)
	// No run may get a cache with half of its files, even if this is interrupted.
	doomed := s.first() + prunedMark + strings.ToLower(rand.Text()[:6])
	if err = s.CheckRemoval(force); err == nil {
		err = os.Rename(s.path, doomed)
	}
	if err == nil && !s.hasOthers() {
		os.Remove(s.first() + OwnerSuffix)
		os.Remove(lock.Path())
	}
	if lock.Close(); fsutil.IsAbsent(err) {
		return nil // another prune was quicker
	} else if err != nil {
		return err
	}
	return fsutil.RemoveTree(doomed)
}

// hasOthers reports whether the project's records still describe a store.
func (s Store) hasOthers() bool {
	entries, err := os.ReadDir(filepath.Dir(s.path))
	for _, entry := range entries {
		if entry.IsDir() && digestOf(entry.Name()) == digestOf(s.ID) && !strings.Contains(entry.Name(), prunedMark) {
			return true
		}
	}
	return err != nil
}
