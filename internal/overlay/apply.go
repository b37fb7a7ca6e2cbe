package overlay

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/printable"
)

// ApplyOptions adjust [Store.Apply].
type ApplyOptions struct {
	// Protected is what today's settings forbid writing.
	Protected protect.Set
	// SkipBlocked applies the other changes when some are blocked. The overlay is then kept.
	SkipBlocked bool
	// Paths leave the other changes in the overlay.
	Paths Paths
}

// Applied says what [Store.Apply] did.
type Applied struct {
	Changes []Change
	Skipped []Change
	// Left are the changes that were not chosen.
	Left []Change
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
	if len(a.Left) > 0 {
		line += "; left in the overlay: " + summarize(a.Left)
	}
	return line
}

// A BlockedError lists the changes that kept an apply from writing anything.
type BlockedError struct {
	Changes []Change
	// resumed says that an earlier apply stopped part way.
	resumed bool
}

func (e *BlockedError) Error() string {
	const shown = 20
	var text strings.Builder
	if e.resumed {
		text.WriteString("an earlier apply stopped part way, and this one added nothing, because these changes are blocked; apply the others with --skip-blocked")
	} else {
		text.WriteString("nothing was applied, because these changes are blocked; apply the others with --skip-blocked, or discard the run")
	}
	for _, change := range e.Changes[:min(shown, len(e.Changes))] {
		text.WriteString("\n  " + change.String())
	}
	if len(e.Changes) > shown {
		fmt.Fprintf(&text, "\n  and %d more", len(e.Changes)-shown)
	}
	return text.String()
}

// Apply writes a run's changes to its project, and drops the overlay once none is left. If it
// is interrupted, each file is whole, and calling it again does the rest.
func (s Store) Apply(id string, options ApplyOptions) (Applied, error) {
	h, changes, err := s.open(id, writing)
	if err != nil {
		return Applied{}, err
	}
	defer h.release()
	w, err := h.newWriter(changes)
	if err != nil {
		return Applied{}, err
	}
	defer w.close()
	// The folder's own lock holds whichever state folder the other apply has.
	projectLock, err := acquire(string(h.Project), writing, flock.SetFlag(os.O_RDONLY))
	if errors.Is(err, errInUse) {
		return Applied{}, errors.New("another run is being applied to this project, or a program has locked its folder; try again when that has ended")
	} else if err != nil {
		return Applied{}, err
	}
	defer projectLock.Close()
	if err := w.setPaths(options.Paths); err != nil {
		return Applied{}, err
	}
	all, err := h.check(w.trees, changes, options.Protected)
	if err != nil {
		return Applied{}, err
	}
	chosen, rest, idle := options.Paths.choose(all)
	if err := h.wantNoIdle(idle); err != nil && !w.resumed {
		return Applied{}, err
	}
	steps, skipped := splitBlocked(chosen)
	result := Applied{Skipped: skipped, Left: describe(rest)}
	if len(result.Skipped) > 0 && !options.SkipBlocked {
		return Applied{}, &BlockedError{result.Skipped, w.resumed}
	}
	result.Changes = describe(steps)
	if err := w.write(steps); err != nil {
		err = printableError{errors.Join(err, w.cleanUp())}
		if w.mayHoldOnlyCopy() {
			return Applied{}, fmt.Errorf("the apply stopped part way: %w; %s, so put that right and apply again", err, onlyCopyWarning)
		}
		return Applied{}, fmt.Errorf("the apply stopped part way: %w; no file of the project has its only copy in the overlay, so put that right and apply again", err)
	}
	h.beforeWrite()
	switch {
	case len(skipped) == 0 && len(rest) == 0:
		return result, h.drop()
	case len(skipped) > 0 && w.resumed && w.mayHoldOnlyCopy():
		return result, nil // what the earlier apply began is blocked now, so the journal stays
	}
	if err := h.savePending(entriesWithout(all, steps), changes.Ignored); err != nil {
		return result, err
	}
	return result, os.Remove(h.path(journalFile))
}

func entriesWithout(all, applied []step) (entries []entry) {
	for _, s := range all {
		if len(applied) > 0 && applied[0].Path == s.Path {
			applied = applied[1:]
		} else {
			entries = append(entries, s.entry)
		}
	}
	return entries
}

// setPaths refuses to go on to other paths while an earlier apply's are half done.
func (w *writer) setPaths(paths Paths) error {
	given := convert[rawText](slices.Compact(slices.Sorted(slices.Values(paths))))
	if w.resumed && len(given) > 0 && !slices.Equal(given, w.Chosen) {
		advice := "no paths"
		if len(w.Chosen) > 0 {
			advice = "the same paths (" + printable.Command(convert[string](w.Chosen)) + "), or none"
		}
		return errors.New("an earlier apply stopped part way; finish it first, with " + advice)
	}
	w.Chosen = given
	return nil
}

const onlyCopyWarning = "it has removed or replaced files, and the overlay may hold their only copy"

// mayHoldOnlyCopy reports whether some of the project's files have gone while some
// of the run's have yet to arrive. Any of those could be one that the run moved.
func (w *writer) mayHoldOnlyCopy() bool {
	var gone, awaited bool
	w.project.forget()
	for _, s := range w.all {
		now, _, err := w.project.current(string(s.Path))
		gone = gone || s.Before.hasContent() && now.Content != s.Before.Content
		awaited = awaited || s.After.hasContent() && now.Content != s.After.Content
		if err != nil || gone && awaited {
			return true
		}
	}
	return false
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
	// Chosen are the apply's paths.
	Chosen []rawText `json:"chosen,omitempty"`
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
	// resumed says that an earlier apply stopped part way.
	resumed bool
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
		w.resumed, err = true, w.cleanUp()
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
		if seen[name] || s.Conflict == userCannotRead { // no apply has written there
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

// write adds before it replaces, and replaces before it deletes, so that a full disk stops it with
// the project's own files in place. Only what is in the way goes first. Folders' modes come last.
func (w *writer) write(steps []step) error {
	const few = 100
	w.syncEach = len(steps) <= few || !canSyncAll
	if err := w.orderTimes(steps); err != nil {
		return err
	}
	if err := w.begin(steps); err != nil {
		return err
	}
	inTheWay := findInTheWay(steps)
	if err := w.removeEach(steps, func(s step) bool { return inTheWay[string(s.Path)] }); err != nil {
		return err
	}
	for _, replacing := range []bool{false, true} {
		w.project.forget()
		for _, s := range steps {
			if s.After.Kind != "" && s.now.Kind != Folder && (s.now.Kind != "") == replacing {
				if err := w.add(s); err != nil {
					return err
				}
			}
		}
	}
	if err := w.removeEach(steps, func(s step) bool { return s.After.Kind == "" }); err != nil {
		return err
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

// findInTheWay returns the paths that must go before something can take their name, in any spelling.
func findInTheWay(steps []step) map[string]bool {
	arriving, inTheWay := map[string]bool{}, map[string]bool{}
	for _, s := range steps {
		if s.After.Kind != "" && s.After.Kind != s.now.Kind {
			arriving[protect.Fold(string(s.Path))] = true
		}
	}
	for _, s := range steps {
		if name := string(s.Path); s.now.Kind != "" && s.now.Kind != s.After.Kind {
			inTheWay[name] = arriving[protect.Fold(name)] || inTheWay[path.Dir(name)]
		}
	}
	return inTheWay
}

// removeEach removes the chosen steps' paths from the bottom up.
func (w *writer) removeEach(steps []step, chosen func(step) bool) error {
	w.project.forget()
	for i, s := range slices.Backward(steps) {
		if s.now.Kind != "" && chosen(s) {
			if err := w.remove(s); err != nil {
				return err
			}
			steps[i].now = state{}
		}
	}
	return nil
}
