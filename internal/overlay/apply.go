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
)

// ApplyOptions adjust [Store.Apply].
type ApplyOptions struct {
	// Refuses reports whether today's settings forbid writing an absolute path. It is asked
	// about each changed path and its folders, and adds to what the run recorded. It may be nil.
	Refuses func(path string) bool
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
		line = "applied: " + tally(a.Changes)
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
	turn, err := acquire(filepath.Join(s.folder, fmt.Sprintf("%x.lock", sha256.Sum256([]byte(h.Project)))), writing)
	if errors.Is(err, errInUse) {
		return Applied{}, errors.New("another run is being applied to this project; try again when that has ended")
	} else if err != nil {
		return Applied{}, err
	}
	defer turn.Close()
	w, err := h.newWriter(changes)
	if err != nil {
		return Applied{}, err
	}
	defer w.close()
	steps, err := h.check(w.project, changes, options.Refuses)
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
		return Applied{}, fmt.Errorf("the apply stopped part way: %w; nothing is lost, so put that right and apply again", plainError{errors.Join(err, w.tidy())})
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
	// Unlocked are read-only folders that were made writable.
	Unlocked []unlocked `json:"unlocked"`
}

type unlocked struct {
	Path rawText     `json:"path"`
	Mode fs.FileMode `json:"mode"`
}

type writer struct {
	*held
	journal
	changes        sealed
	project, files *tree
	// syncEach is for few files. Many are synced together at the end, before the overlay goes.
	syncEach bool
	// times are the modification times to give the files.
	times map[rawText]time.Time
}

// newWriter first tidies up after an apply that was interrupted.
func (h *held) newWriter(changes sealed) (*writer, error) {
	w := &writer{held: h, changes: changes}
	var err error
	if w.project, w.files, err = h.trees(); err != nil {
		return nil, err
	}
	if w.journal, err = load[journal](h.path(journalFile)); err == nil {
		err = w.tidy()
	} else if errors.Is(err, fs.ErrNotExist) {
		w.journal, err = journal{Staging: ".egressbox-" + rand.Text()}, nil
	}
	if err != nil {
		w.close()
		return nil, plainError{err}
	}
	return w, nil
}

func (w *writer) close() {
	w.project.close()
	w.files.close()
}

// tidy removes a staged file, and makes folders read-only again.
func (w *writer) tidy() error {
	w.project.forget()
	defer w.project.forget()
	err := w.eachFolder(func(folder *os.Root) error {
		if _, err := folder.Lstat(w.Staging); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return folder.Remove(w.Staging)
	})
	for _, was := range w.Unlocked {
		folder, enterErr := w.project.enter(string(was.Path))
		if enterErr == nil {
			w.beforeWrite()
			enterErr = folder.root.Chmod(".", was.Mode)
		}
		if !errors.Is(enterErr, errNoFolder) {
			err = errors.Join(err, enterErr)
		}
	}
	if err != nil || len(w.Unlocked) == 0 {
		return err
	}
	w.Unlocked = nil
	return w.saveJournal()
}

// eachFolder visits the project's folders that hold a changed path.
func (w *writer) eachFolder(visit func(*os.Root) error) error {
	seen := map[string]bool{}
	for _, entry := range w.changes.Entries {
		name := path.Dir(string(entry.Path))
		if seen[name] {
			continue
		}
		seen[name] = true
		folder, err := w.project.enter(name)
		if err == nil {
			err = visit(folder.root)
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
	if err := w.tidy(); err != nil {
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
