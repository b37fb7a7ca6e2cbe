package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The limits on what one run can leave to be read.
const (
	maxEntries   = 1_000_000
	maxDepth     = 256
	maxPathBytes = 128 << 20
	maxBytes     = 64 << 30
)

// What the user did to a path that the run changed too.
const (
	userChanged        = "changed in the project since the run began"
	userMade           = "made in the project since the run began"
	userDeleted        = "deleted from the project since the run began"
	userMoved          = "its folder may have been replaced since the run began"
	userMayHaveDeleted = "may have been deleted from the project since the run began"
	userCannotRead     = "in a folder of the project that you cannot read"
)

// An entry is one path that the run changed.
type entry struct {
	Path rawText `json:"path"`
	// Before is the project's state when the run ended.
	Before state `json:"before,omitzero"`
	After  state `json:"after,omitzero"`
	// Conflict is set if Before is no longer what the run began with.
	Conflict string `json:"conflict,omitempty"`
}

// removes reports whether what was there has to go first.
func (e entry) removes() bool { return e.Before.Kind != "" && e.Before.Kind != e.After.Kind }

// changeSet is the fixed list of a run's changes, with each folder before its contents.
type changeSet struct {
	Entries []entry `json:"entries"`
	// Ignored are the special files that the run made.
	Ignored []rawText `json:"ignored"`
	// FoldersChecked is false where the first release found the conflicts. It missed some replaced folders.
	FoldersChecked bool `json:"foldersChecked"`
}

func (s changeSet) ignoredNote() string {
	if len(s.Ignored) == 0 {
		return ""
	}
	return fmt.Sprintf(", apart from special files, which are not kept (%d)", len(s.Ignored))
}

// steps returns the entries as they stood when the run ended.
func (s changeSet) steps() []step {
	steps := make([]step, len(s.Entries))
	for i, entry := range s.Entries {
		steps[i] = step{entry: entry, now: entry.Before}
	}
	return steps
}

// open locks an overlay whose run has ended.
func (s Store) open(id string, mode access) (*lockedRun, changeSet, error) {
	h, err := s.lockRun(id, mode)
	if err != nil {
		return nil, changeSet{}, err
	}
	changes, err := h.load()
	if err != nil {
		h.release()
		return nil, changeSet{}, err
	}
	return h, changes, nil
}

func (h *lockedRun) load() (_ changeSet, err error) {
	if h.record, err = load[record](h.path(recordFile)); err != nil {
		return changeSet{}, err
	}
	return h.loadOrScan()
}

// loadOrScan works the changes out once: at the run's end or, if egressbox was killed, at first use.
func (h *lockedRun) loadOrScan() (changeSet, error) {
	changes, err := load[changeSet](h.path(changesFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		changes, err = h.scan()
	case err == nil && !changes.FoldersChecked && h.Method == Overlayfs:
		err = h.checkFolders(changes.Entries)
	default:
		return changes, err
	}
	if err != nil {
		return changeSet{}, fmt.Errorf("cannot read the changes of run %s: %w; its files are in %s until `egressbox changes discard %[1]s`",
			h.id, printableError{err}, h.path(filesFolder))
	}
	if len(changes.Entries) == 0 {
		return changes, nil
	}
	changes.FoldersChecked = true
	if err := save(h.path(changesFile), changes); err != nil {
		return changeSet{}, fmt.Errorf("cannot record the changes of run %s: %w; they are kept, so put that right and run `egressbox changes list %[1]s`", h.id, err)
	}
	return changes, nil
}

// savePending replaces the list of changes. What the project has got is no longer the overlay's, whatever becomes of it there.
func (h *lockedRun) savePending(entries []entry, ignored []rawText) error {
	return save(h.path(changesFile), changeSet{Entries: entries, Ignored: ignored, FoldersChecked: true})
}

// openProject follows no link. The path had none when the run began, and a later run could plant one.
func (h *lockedRun) openProject() (*tree, error) {
	if resolved, err := filepath.EvalSymlinks(string(h.Project)); err == nil && resolved != string(h.Project) {
		return nil, fmt.Errorf("the project %q now leads through a link to %q; put the folder back, or discard the run", h.Project, resolved)
	}
	return openTree(string(h.Project))
}

// trees are the two sides of an overlay: the project, and the run's own files.
type trees struct{ project, files *tree }

func (h *lockedRun) openTrees() (both trees, err error) {
	if both.project, err = h.openProject(); err != nil {
		return trees{}, err
	}
	if both.files, err = openTree(h.path(filesFolder)); err != nil {
		both.project.close()
	}
	return both, err
}

func (t trees) close() {
	t.project.close()
	t.files.close()
}

// A scanner compares what a run left with the project.
type scanner struct {
	changeSet
	trees
	started time.Time

	visited, pathBytes int
	bytes              int64
}

func (h *lockedRun) scan() (changeSet, error) {
	if err := os.Chmod(h.path(filesFolder), 0o700); err != nil {
		return changeSet{}, err
	}
	both, err := h.openTrees()
	if err != nil {
		return changeSet{}, err
	}
	defer both.close()
	s := &scanner{trees: both, started: h.Started}
	if h.Method == Overlayfs {
		err = h.scanUpper(s)
	} else {
		err = s.scanCopy(h.path(manifestFile))
	}
	slices.SortFunc(s.Entries, func(a, b entry) int { return comparePaths(string(a.Path), string(b.Path)) })
	if err == nil {
		s.Entries, err = h.sinceTheFirstCommand(s.Entries)
	}
	return s.changeSet, err
}

// count holds the limits on the number and depth of paths.
func (s *scanner) count(name string) error {
	s.visited++
	s.pathBytes += len(name)
	switch {
	case strings.Count(name, "/") >= maxDepth:
		return fmt.Errorf("folders are nested more than %d deep", maxDepth)
	case s.visited > maxEntries || s.pathBytes > maxPathBytes:
		return fmt.Errorf("there are more than %d paths, or %d MiB of them", maxEntries, maxPathBytes>>20)
	}
	return nil
}

// makeReadable lets the owner read what the run left, and returns it as it then is.
// So that is also the least that an applied file or folder allows.
func (s *scanner) makeReadable(name string, info fs.FileInfo) (fs.FileInfo, error) {
	var needed fs.FileMode
	switch kindOf(info) {
	case File:
		needed = 0o400
	case Folder:
		needed = 0o500
	}
	if info.Mode()&needed == needed {
		return info, nil
	}
	if err := s.files.chmod(name, info.Mode().Perm()|needed); err != nil {
		return nil, err
	}
	return s.lstatInRun(name)
}

// lstatInRun describes a path that was listed among the run's files.
func (s *scanner) lstatInRun(name string) (fs.FileInfo, error) {
	info, _, err := s.files.lstat(name)
	if err == nil && info == nil {
		err = replaced(name)
	}
	return info, err
}

// compare adds an entry unless both sides are the same. Either may be nil.
func (s *scanner) compare(name string, inProject, inRun fs.FileInfo, conflict string) error {
	if kindOf(inRun) == File {
		if inRun.Size() > maxBytes-s.bytes {
			return fmt.Errorf("the changed files hold more than %d GiB", maxBytes>>30)
		}
		s.bytes += inRun.Size()
	}
	before, err := s.project.read(name, inProject)
	if err != nil {
		return err
	}
	if s.project.changedSince(name, inProject) {
		conflict = userChanged
	}
	after, err := s.files.read(name, inRun)
	if err == nil && before != after {
		s.Entries = append(s.Entries, entry{rawText(name), before, after, conflict})
	}
	return err
}

// changedSinceStart reports whether a file in the project has changed since the run began.
func (s *scanner) changedSinceStart(info fs.FileInfo) bool {
	if info == nil {
		return false
	}
	changed, started := time.Unix(0, stampOf(info).Changed), s.started
	if changed.Nanosecond() == 0 { // the project's file system counts whole seconds
		started = started.Truncate(time.Second)
	}
	return !changed.Before(started)
}
