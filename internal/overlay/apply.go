package overlay

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/fileview/protect"
)

// ApplyOptions adjust [Store.Apply].
type ApplyOptions struct {
	// Protected is what today's settings forbid writing.
	Protected protect.Set
	// SkipBlocked applies the other changes when some are blocked. The overlay is then kept.
	SkipBlocked bool
}

// Applied says what [Store.Apply] did.
type Applied struct {
	Changes []Change
	Skipped []Change
}

// String returns one line for the user.
func (a Applied) String() string {
	line := "nothing was applied"
	if len(a.Changes) > 0 {
		line = "applied: " + summarize(a.Changes)
	}
	if len(a.Skipped) > 0 {
		line += fmt.Sprintf("; blocked and still in the overlay: %d", len(a.Skipped))
	}
	return line
}

// A BlockedError lists the changes that kept an apply from writing anything.
type BlockedError struct{ Changes []Change }

func (e *BlockedError) Error() string {
	const shown = 20
	var text strings.Builder
	text.WriteString("nothing was applied, because these changes are blocked; apply the others with --skip-blocked, or discard the run")
	for _, change := range e.Changes[:min(shown, len(e.Changes))] {
		text.WriteString("\n  " + change.String())
	}
	if len(e.Changes) > shown {
		fmt.Fprintf(&text, "\n  and %d more", len(e.Changes)-shown)
	}
	return text.String()
}

// Apply writes a run's changes to its project, and then drops the overlay. If it
// is interrupted, each file is whole, and calling it again does the rest.
func (s Store) Apply(id string, options ApplyOptions) (Applied, error) {
	h, changes, err := s.open(id, writing)
	if err != nil {
		return Applied{}, err
	}
	defer h.release()
	projectLock, err := acquire(filepath.Join(s.folder, fmt.Sprintf("%x.lock", sha256.Sum256([]byte(h.Project)))), writing)
	if errors.Is(err, errInUse) {
		return Applied{}, errors.New("another run is being applied to this project; try again when that has ended")
	} else if err != nil {
		return Applied{}, err
	}
	defer projectLock.Close()
	w, err := h.newWriter(changes)
	if err != nil {
		return Applied{}, err
	}
	defer w.close()
	steps, err := h.check(w.project, changes, options.Protected)
	if err != nil {
		return Applied{}, err
	}
	var result Applied
	steps, result.Skipped = splitBlocked(steps)
	if len(result.Skipped) > 0 && !options.SkipBlocked {
		return Applied{}, &BlockedError{result.Skipped}
	}
	result.Changes = describe(steps)
	if err := w.write(steps); err != nil {
		return Applied{}, fmt.Errorf("the apply stopped part way: %w; nothing is lost, so put that right and apply again", printableError{errors.Join(err, w.cleanUp())})
	}
	h.beforeWrite()
	if len(result.Skipped) > 0 {
		return result, os.Remove(h.path(journalFile))
	}
	return result, h.drop()
}

func splitBlocked(steps []step) (free []step, blocked []Change) {
	for _, s := range steps {
		if s.blocked == "" {
			free = append(free, s)
		} else {
			blocked = append(blocked, s.change())
		}
	}
	return free, blocked
}

// A journal names what an apply puts in the project only for a while.
type journal struct {
	// Staging is the name under which a file is written before it takes its place.
	Staging string `json:"staging"`
	// MadeWritable are read-only folders that were made writable.
	MadeWritable []readOnlyFolder `json:"unlocked"`
}

type readOnlyFolder struct {
	Path rawText     `json:"path"`
	Mode fs.FileMode `json:"mode"`
}

type writer struct {
	*lockedRun
	journal
	trees
	// all holds every change of the run, whether or not it is still to be applied.
	all []step
	// syncEach is for few files. Many are synced together at the end, before the overlay goes.
	syncEach bool
	// times are the modification times to give the files.
	times map[rawText]time.Time
}

// newWriter first cleans up after an apply that was interrupted.
func (h *lockedRun) newWriter(changes changeSet) (*writer, error) {
	w := &writer{lockedRun: h, all: changes.steps()}
	var err error
	if w.trees, err = h.openTrees(); err != nil {
		return nil, err
	}
	if w.journal, err = load[journal](h.path(journalFile)); err == nil {
		err = w.cleanUp()
	} else if errors.Is(err, fs.ErrNotExist) {
		w.journal, err = journal{Staging: ".egressbox-" + rand.Text()}, nil
	}
	if err != nil {
		w.close()
		return nil, printableError{err}
	}
	return w, nil
}

// cleanUp removes a staged file, and makes folders read-only again.
func (w *writer) cleanUp() error {
	w.project.forget()
	defer w.project.forget()
	err := w.eachFolder(w.all, func(_ string, folder *os.Root) error {
		if _, err := folder.Lstat(w.Staging); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return folder.Remove(w.Staging)
	})
	for _, was := range w.MadeWritable {
		if failure := w.chmodFolder(was.Path, was.Mode); !errors.Is(failure, errNoFolder) {
			err = errors.Join(err, failure)
		}
	}
	if err != nil || len(w.MadeWritable) == 0 {
		return err
	}
	w.MadeWritable = nil
	return w.saveJournal()
}

// eachFolder visits the project's folders that steps lie in.
func (w *writer) eachFolder(steps []step, visit func(name string, folder *os.Root) error) error {
	seen := map[string]bool{}
	for _, s := range steps {
		name := path.Dir(string(s.Path))
		if seen[name] {
			continue
		}
		seen[name] = true
		folder, err := w.project.enter(name)
		if err == nil {
			err = visit(name, folder.root)
		}
		if err != nil && !errors.Is(err, errNoFolder) {
			return err
		}
	}
	return nil
}

func (w *writer) saveJournal() error {
	w.beforeWrite()
	return save(w.path(journalFile), w.journal)
}

// write removes from the bottom up, adds from the top down, and sets folders' modes last.
func (w *writer) write(steps []step) error {
	const few = 100
	w.syncEach = len(steps) <= few || !canSyncAll
	if err := w.orderTimes(steps); err != nil {
		return err
	}
	if err := w.begin(steps); err != nil {
		return err
	}
	w.project.forget()
	for i, s := range slices.Backward(steps) {
		if s.now.Kind != "" && s.now.Kind != s.After.Kind {
			if err := w.remove(s); err != nil {
				return err
			}
			steps[i].now = state{}
		}
	}
	w.project.forget()
	for _, s := range steps {
		if s.After.Kind != "" && s.now.Kind != Folder {
			if err := w.add(s); err != nil {
				return err
			}
		}
	}
	if err := w.cleanUp(); err != nil {
		return err
	}
	for _, s := range slices.Backward(steps) {
		if s.After.Kind == Folder {
			if err := w.setFolderMode(s); err != nil {
				return err
			}
		}
	}
	return w.sync()
}
