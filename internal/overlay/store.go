// Package overlay gives a run a copy-on-write project, and then lists, shows,
// applies or discards what it changed. All that a run leaves behind is hostile input.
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

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

// The contents of a run's folder.
const (
	recordFile   = "run.json"
	manifestFile = "manifest.json" // what a copy started with
	baselineFile = "baseline.json" // what is known of the project under overlayfs
	changesFile  = "changes.json"  // written once the run has ended
	earlierFile  = "earlier.json"  // the changes that were pending when the run was last continued
	journalFile  = "apply.json"    // there while an apply is unfinished
	droppedFile  = "dropped"       // the record, once removal has begun
	lockFile     = "lock"
	clockFile    = "clock"
	filesFolder  = "files" // overlayfs's upper folder, or the copy
	workFolder   = "work"
)

// errInUse means that the run is still going, or that another command is working on it.
var errInUse = errors.New("it is still running, or another `egressbox changes` is using it; try again when that has ended")

// errNoRun means that no run with changes fits.
var errNoRun = errors.New("no overlay run with changes")

// A Method is how a run's writes are kept from the project.
type Method string

// The methods.
const (
	Overlayfs Method = "overlayfs"
	Clone     Method = "clone" // a copy that shares its blocks with the project
	Copy      Method = "copy"
)

// A Store holds the overlays of one user.
type Store struct {
	folder string
	// beforeWrite lets a test interrupt an apply at each of its steps.
	beforeWrite func()
}

// NewStore returns the store in egressbox's state folder. It touches nothing.
func NewStore(stateFolder string) Store {
	return Store{folder: filepath.Join(stateFolder, "overlays"), beforeWrite: func() {}}
}

// A Run describes one overlay.
type Run struct {
	ID      string    `json:"id"`
	Project string    `json:"project"`
	Command []string  `json:"command"`
	Started time.Time `json:"started"`
	Method  Method    `json:"method"`
	Running bool      `json:"running"`
	// Problem says why the overlay cannot be read. It can still be discarded.
	Problem string `json:"problem,omitempty"`
}

// String returns one line that is safe on a terminal.
func (r Run) String() string {
	if r.Problem != "" {
		return printable.Line(r.ID + "  " + r.Problem)
	}
	status := "ended"
	if r.Running {
		status = "running"
	}
	return fmt.Sprintf("%s  %s  %-7s  %s  %s", r.ID, r.Started.Local().Format("2006-01-02 15:04"), status, printable.Line(r.Project), printable.Command(r.Command))
}

// A record is what is known of a run when it starts.
type record struct {
	Project rawText  `json:"project"`
	Command []string `json:"command"`
	Method  Method   `json:"method"`
	// Started is by the file system's clock.
	Started   time.Time `json:"started"`
	Protected storedSet `json:"guard"`
	// Inode is the project folder's. The first release did not record it.
	Inode uint64 `json:"inode,omitempty"`
}

// Runs lists the overlays of a project, or of all if project is "", oldest
// first. Those that cannot be read are always listed.
func (s Store) Runs(project string) ([]Run, error) {
	folders, err := os.ReadDir(s.folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	runs := []Run{}
	if project != "" {
		project = hosttrust.Resolve(project).Path
	}
	for _, folder := range folders {
		if !folder.IsDir() {
			continue
		}
		id := folder.Name()
		record, err := load[record](filepath.Join(s.folder, id, recordFile))
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			runs = append(runs, Run{ID: id, Problem: err.Error()})
		case project == "" || project == string(record.Project):
			lock := flock.New(filepath.Join(s.folder, id, lockFile))
			free, err := lock.TryRLock()
			_ = lock.Close()
			runs = append(runs, Run{ID: id, Project: string(record.Project), Command: record.Command, Started: record.Started, Method: record.Method, Running: !free && err == nil})
		}
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return a.Started.Compare(b.Started) })
	return runs, nil
}

// Choose returns the run whose id is or starts with name, in any project. With
// no name it returns the project's only run.
func (s Store) Choose(project, name string) (Run, error) {
	if name != "" {
		project = ""
	}
	runs, err := s.Runs(project)
	if err != nil {
		return Run{}, err
	}
	if i := slices.IndexFunc(runs, func(run Run) bool { return run.ID == name }); i >= 0 {
		return runs[i], nil
	}
	runs = slices.DeleteFunc(runs, func(run Run) bool { return !strings.HasPrefix(run.ID, name) || name == "" && run.Problem != "" })
	switch {
	case len(runs) == 1:
		return runs[0], nil
	case len(runs) == 0 && name == "":
		return Run{}, fmt.Errorf("%w in %s; start one with `egressbox run --overlay`", errNoRun, printable.Line(project))
	case len(runs) == 0:
		return Run{}, notFound(name)
	}
	var list strings.Builder
	for _, run := range runs {
		list.WriteString("\n  " + run.String())
	}
	return Run{}, fmt.Errorf("%d runs have changes; name one of them:%s", len(runs), &list)
}

func notFound(id string) error {
	return fmt.Errorf("%w is named %q; `egressbox changes list` shows those there are", errNoRun, id)
}

func isValidID(id string) bool {
	return id != "" && strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}
