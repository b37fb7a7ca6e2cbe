package overlay

import (
	"errors"
	"fmt"
	"os"
)

// Discard throws a run's changes away, even if they cannot be read. What an
// interrupted apply has already written stays in the project.
func (s Store) Discard(id string) error {
	h, err := s.lockRun(id, writing)
	if err != nil {
		return err
	}
	defer h.release()
	var cleanUpErr error
	if _, err := os.Lstat(h.path(journalFile)); err == nil {
		if cleanUpErr = h.cleanUpProject(); cleanUpErr != nil {
			cleanUpErr = fmt.Errorf("the run is discarded, but its interrupted apply may have left a .egressbox-* file in the project: %w", cleanUpErr)
		}
	}
	if err := h.drop(); err != nil {
		return err
	}
	return cleanUpErr
}

func (h *lockedRun) cleanUpProject() error {
	changes, err := h.load()
	if err != nil {
		return err
	}
	w, err := h.newWriter(changes)
	if err == nil {
		w.close()
	}
	return err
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
	err := errors.Join(removeTree(h.path(filesFolder)), removeTree(h.path(workFolder)))
	h.release()
	if err == nil {
		err = removeTree(h.path(""))
	}
	if err != nil {
		return fmt.Errorf("cannot remove %s: %w", h.path(""), printableError{err})
	}
	return nil
}
