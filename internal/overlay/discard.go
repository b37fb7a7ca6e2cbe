package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/printable"
)

// Discard throws a run's changes away, even if they cannot be read. What an interrupted
// apply has already written stays in the project, and partlyApplied reports that there was one.
// Without force it refuses where that apply may have left a file's only copy in the overlay.
func (s Store) Discard(id string, force bool) (partlyApplied bool, err error) {
	h, err := s.lockRun(id, writing)
	if err != nil {
		return false, err
	}
	defer h.release()
	if _, err := os.Lstat(h.path(journalFile)); errors.Is(err, fs.ErrNotExist) {
		return false, h.drop()
	}
	onlyCopy, cleanUpErr := h.cleanUpProject()
	if !force && (onlyCopy || cleanUpErr != nil) {
		reason := onlyCopyWarning
		if cleanUpErr != nil {
			reason = fmt.Sprintf("what it left cannot be checked (%v), and the overlay may hold a file's only copy", cleanUpErr)
		}
		return true, fmt.Errorf("run %s is not discarded, because its apply stopped part way: %s; apply it again, or take what you need from %s and run `egressbox changes discard --force %[1]s`",
			id, reason, printable.Line(h.path(filesFolder)))
	}
	if err := h.drop(); err != nil || cleanUpErr == nil {
		return true, err
	}
	return true, fmt.Errorf("the run is discarded, but its interrupted apply may have left a .egressbox-* file in the project: %w", cleanUpErr)
}

func (h *lockedRun) cleanUpProject() (onlyCopy bool, err error) {
	changes, err := h.load()
	if err != nil {
		return false, err
	}
	w, err := h.newWriter(changes)
	if err != nil {
		return false, err
	}
	defer w.close()
	return w.mayHoldOnlyCopy(), nil
}

// drop takes the overlay off the list in one step, so that no half of it can ever
// be applied. Then it removes it, and any whose removal was interrupted.
func (h *lockedRun) drop() error {
	if err := os.Rename(h.path(recordFile), h.path(droppedFile)); err != nil {
		return err
	}
	h.beforeWrite()
	err := h.removeDropped()
	others, _ := os.ReadDir(h.folder)
	for _, folder := range others {
		other := &lockedRun{Store: h.Store, id: folder.Name()}
		if _, missing := os.Lstat(other.path(droppedFile)); missing != nil || other.id == h.id {
			continue
		}
		var busy error
		if other.lock, busy = acquire(other.path(lockFile), writing); busy == nil {
			_ = other.removeDropped() // the next drop tries again
		}
	}
	return err
}

func (h *lockedRun) removeDropped() error {
	err := errors.Join(fsutil.RemoveTree(h.path(filesFolder)), fsutil.RemoveTree(h.path(workFolder)))
	h.release()
	if err == nil {
		err = fsutil.RemoveTree(h.path(""))
	}
	if err != nil {
		return fmt.Errorf("cannot remove %s: %w", h.path(""), printableError{err})
	}
	return nil
}
