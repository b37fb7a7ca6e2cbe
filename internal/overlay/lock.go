package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A lockedRun is an overlay whose lock we have.
type lockedRun struct {
	Store
	record
	id   string
	lock *flock.Flock
	// baseline is set where the run has just ended in this process.
	baseline baseline
}

func (h *lockedRun) path(name string) string { return filepath.Join(h.folder, h.id, name) }

func (h *lockedRun) release() { _ = h.lock.Close() }

type access bool

const (
	reading access = false
	writing access = true
)

// acquire waits a moment, since a listing takes each lock briefly.
func acquire(path string, mode access, options ...flock.Option) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	lock := flock.New(path, options...)
	try := lock.TryRLockContext
	if mode == writing {
		try = lock.TryLockContext
	}
	_, err := try(ctx, 5*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errInUse
	}
	return lock, err
}

func (s Store) lockRun(id string, mode access) (*lockedRun, error) {
	h := &lockedRun{Store: s, id: id}
	if _, err := os.Lstat(h.path(recordFile)); !isValidID(id) || errors.Is(err, fs.ErrNotExist) {
		return nil, notFound(id)
	}
	var err error
	if h.lock, err = acquire(h.path(lockFile), mode); err != nil {
		return nil, fmt.Errorf("run %s: %w", id, err)
	}
	return h, nil
}
