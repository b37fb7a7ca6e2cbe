package overlay

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"
)

// A baseline holds what the project's folders are known to have been when an overlayfs run began.
// Time stamps alone cannot tell a replaced folder from one that was worked in, nor a deleted file from none.
type baseline map[rawText]knownFolder

type knownFolder struct {
	Inode uint64 `json:"inode"`
	// Names are sorted. They are nil if the folder was not listed before it changed.
	Names []rawText `json:"names"`
}

// had reports whether the project had a path, if that is known.
func (b baseline) had(name string) (existed, known bool) {
	names := b[rawText(path.Dir(name))].Names
	_, existed = slices.BinarySearch(names, rawText(path.Base(name)))
	return existed, names != nil
}

// The run waits for the first names, so that a small project is known in full.
const (
	namesBeforeTheRun = 500
	maxBaselineNames  = 200_000
)

// A lister makes the baseline, from the top down, mostly while the run goes.
type lister struct {
	scanner
	baseline baseline
	pending  []string
	// letRunStart may be called many times.
	letRunStart func()
	stopped     atomic.Bool
	listing     sync.WaitGroup
}

func (h *lockedRun) startListing() (*lister, error) {
	project, err := h.openProject()
	if err != nil {
		return nil, err
	}
	l := &lister{scanner: scanner{trees: trees{project: project}, started: h.Started}, baseline: baseline{".": {Inode: h.Inode}}, pending: []string{"."}}
	mayStart := make(chan struct{})
	l.letRunStart = sync.OnceFunc(func() { close(mayStart) })
	l.listing.Go(func() {
		defer project.close()
		for ; len(l.pending) > 0 && l.goesOn(); l.pending = l.pending[1:] {
			_ = l.list(l.pending[0]) // what cannot be listed stays unknown
		}
		l.letRunStart()
		if !l.stopped.Load() {
			_ = save(h.path(baselineFile), l.baseline) // for use after a kill; without it, more is in doubt
		}
	})
	<-mayStart
	return l, nil
}

func (l *lister) stop() baseline {
	l.stopped.Store(true)
	l.listing.Wait()
	return l.baseline
}

func (l *lister) goesOn() bool {
	if l.visited >= namesBeforeTheRun {
		l.letRunStart()
	}
	return l.visited < maxBaselineNames && !l.stopped.Load()
}

// list records only what the stamps show to be as it was at the start.
func (l *lister) list(folder string) error {
	opened, err := l.project.enter(folder)
	if err != nil {
		return err
	}
	file, err := opened.root.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()
	known, subfolders := knownFolder{Inode: l.baseline[rawText(folder)].Inode, Names: []rawText{}}, map[string]fs.FileInfo{}
	for l.goesOn() {
		entries, err := file.ReadDir(namesBeforeTheRun)
		if errors.Is(err, io.EOF) {
			info, err := file.Stat()
			if err == nil && stampOf(info).Inode == known.Inode {
				l.record(folder, known, subfolders, l.changedSinceStart(info))
			}
			return err
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			if err := l.count(name); err != nil {
				return err
			}
			known.Names = append(known.Names, rawText(entry.Name()))
			if entry.IsDir() && entry.Name() != ".git" {
				if subfolders[name], err = entry.Info(); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (l *lister) record(folder string, known knownFolder, subfolders map[string]fs.FileInfo, changed bool) {
	if !changed {
		slices.Sort(known.Names)
		l.baseline[rawText(folder)] = known
	}
	for _, name := range slices.Sorted(maps.Keys(subfolders)) {
		if info := subfolders[name]; !changed || !l.changedSinceStart(info) {
			l.baseline[rawText(name)] = knownFolder{Inode: stampOf(info).Inode}
			l.pending = append(l.pending, name)
		}
	}
}
