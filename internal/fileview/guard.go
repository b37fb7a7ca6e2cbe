package fileview

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/dirwatch"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/sandbox"
)

// How often the guard looks at what no mount holds. It waits longer where looking takes long.
const (
	urgentInterval  = 20 * time.Millisecond
	relaxedInterval = 500 * time.Millisecond
	longestInterval = 2 * time.Second
)

// maxCorrections stops a command that would keep a git setting in force by writing it again and again.
const maxCorrections = 10

// A Guard watches over one run for what mounts cannot hold, and says so when it happens.
type Guard struct {
	view    *View
	stop    func(reason error)
	journal *journal
	quit    chan struct{}
	workers sync.WaitGroup

	gitChanged chan struct{}
	watcher    *dirwatch.Watcher
	configs    []*heldConfig

	mu             sync.Mutex // held across a check
	cleaner        *cleaner
	absent         []limit
	named          map[string]bool
	corrections    int
	autorunNotices int
}

// Guard starts to watch. Call it after [View.Prepare] and before any command starts, and give
// the sandbox [Guard.Dropped]. Neither function may wait. stop must end the run.
func (v *View) Guard(notify func(string), stop func(reason error)) (*Guard, error) {
	c := v.cleanup
	c.Began = time.Now().UnixNano()
	if c.Git != nil {
		c.Git = new(*c.Git)
		for _, other := range otherCleanups(v.dirs) {
			c.Git.Narrow(other.Git)
		}
	}
	if v.autorun != nil {
		c.Autorun = v.autorun()
	}
	g := &Guard{
		view: v, quit: make(chan struct{}), gitChanged: make(chan struct{}, 1),
		cleaner: c.start(v.Trust, notify), absent: v.unheldLimits(), named: map[string]bool{},
	}
	var stopping sync.Once
	g.stop = func(reason error) {
		stopping.Do(func() { stop(reason) })
		notify(reason.Error())
	}
	if err := g.openJournal(c); err != nil {
		return nil, err
	}
	if len(c.Links) > 0 || slices.ContainsFunc(g.absent, func(l limit) bool { return l.critical }) {
		g.repeat(new(urgentInterval), nil, g.checkPaths)
	} else if len(g.absent) > 0 {
		g.repeat(new(relaxedInterval), nil, g.checkPaths)
	}
	if c.Autorun != nil {
		g.repeat(new(relaxedInterval), nil, g.checkAutorun)
	}
	if c.Git != nil {
		g.watchGit()
	}
	return g, nil
}

func (g *Guard) openJournal(c cleanup) (err error) {
	isNeeded := len(c.Links) > 0 || c.Git != nil && !c.Git.ReadOnly
	if !isNeeded && c.Autorun == nil && c.Git == nil {
		return nil
	}
	switch g.journal, err = openJournal(g.view.dirs, c); {
	case err != nil && isNeeded:
		return fmt.Errorf("cannot record what to check after the run: %w; set XDG_STATE_HOME to a folder that you can write", err)
	case err != nil && !isReadOnlyPlace(g.view.dirs.State, err): // of which Prepare tells
		g.cleaner.tell("if egressbox is killed, the next run cannot say what this one changed: " + err.Error())
	}
	return nil
}

// repeat runs a check at intervals, and at once when woken. It takes at most a fifth of a core. The check may shorten the interval.
func (g *Guard) repeat(interval *time.Duration, woken <-chan struct{}, check func()) {
	g.workers.Go(func() {
		for took := time.Duration(0); ; {
			select {
			case <-g.quit:
				return
			case <-woken:
			case <-time.After(max(*interval, min(50*took, longestInterval))):
			}
			g.mu.Lock()
			began := time.Now()
			check()
			took = time.Since(began)
			g.mu.Unlock()
			select {
			case <-g.quit:
				return
			case <-time.After(min(4*took, longestInterval)):
			}
		}
	})
}

func (g *Guard) checkPaths() {
	for _, l := range g.cleaner.Links {
		if swapped(l) && !g.named[l.Path] {
			g.named[l.Path] = true
			g.stop(fmt.Errorf("the link %s, which leads to a protected file, was changed", l.Path))
		}
	}
	g.checkAbsent()
}

func (g *Guard) checkAbsent() {
	g.absent = slices.DeleteFunc(g.absent, func(l limit) bool {
		_, err := os.Lstat(l.Path)
		if !fsutil.IsAbsent(err) {
			g.cleaner.tell(fmt.Sprintf("%s appeared during the run, and %s (%s) holds only for what exists at the start; check it before you use it", l.Path, l.Name, l.Source))
		}
		return !fsutil.IsAbsent(err)
	})
}

// CheckAutorun does not wait for the next look, so that a command's own report names what it changed.
func (g *Guard) CheckAutorun() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.cleaner.Autorun != nil {
		g.checkAutorun()
	}
}

func (g *Guard) checkAutorun() {
	const maxNotices = 10 // the one at the end names them all
	fresh := slices.DeleteFunc(g.cleaner.Autorun.Changed(), func(path string) bool { return g.named[path] })
	for _, path := range fresh {
		g.named[path] = true
	}
	if len(fresh) > 0 && g.autorunNotices < maxNotices {
		g.autorunNotices++
		g.cleaner.notify(describeAutorun("have just been made or changed", g.cleaner.Autorun.Root, fresh))
	}
}

// watchGit checks git's files whenever the kernel tells of a change, and now and then for what it does not tell of.
func (g *Guard) watchGit() {
	interval := relaxedInterval
	slower := func(err error) {
		// On macOS the rules hold by path, and a folder may have gone since it was listed.
		if err != nil && interval != urgentInterval && !errors.Is(err, errors.ErrUnsupported) && !fsutil.IsAbsent(err) {
			interval = urgentInterval
			g.cleaner.tell(fmt.Sprintf("git's files are checked only every %v or more (%v); raise the fs.inotify limits", urgentInterval, err))
		}
	}
	// Most runs have nothing to watch, and a watcher is scarce and slow to close.
	open := sync.OnceFunc(func() {
		var err error
		g.watcher, err = dirwatch.New(dirwatch.Written, g.wakeGit)
		slower(err)
	})
	g.cleaner.git.Watch = func(folder string, names ...string) {
		if open(); g.watcher != nil {
			slower(g.watcher.Add(folder, names...))
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.cleaner.Git.ReadOnly {
		if open(); g.watcher != nil {
			g.watchHeldConfigs(slower)
		}
	}
	g.wakeGit() // the first check sets the watches
	g.repeat(&interval, g.gitChanged, func() {
		if g.cleaner.checkGit() {
			if g.corrections++; g.corrections == maxCorrections {
				g.stop(fmt.Errorf("git's settings or hooks had to be corrected %d times, so the run was stopped; if that was you, make such changes between runs", maxCorrections))
			}
		}
	})
}

func (g *Guard) wakeGit() {
	select {
	case g.gitChanged <- struct{}{}:
	default:
	}
}

// Dropped is for [sandbox.Options].
func (g *Guard) Dropped(lost sandbox.Watch) {
	if l := g.view.masks[lost.Path]; lost.Essential {
		g.stop(fmt.Errorf("%s was replaced or removed on the host, which ends its protection by %s (%s); run the command again, or keep the file in a denied folder", lost.Path, l.Name, l.Source))
	}
	var err error
	if g.journal != nil {
		err = appendJSON(g.journal, lost.Path)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch isGits := g.cleaner.release(lost.Path); {
	case isGits && err != nil:
		g.cleaner.tell("if egressbox is killed, the next run will not check " + lost.Path + ": " + err.Error())
		fallthrough
	case isGits:
		g.wakeGit()
	case !lost.Essential:
		g.cleaner.tell(lost.Path + " was replaced or removed on the host during the run, and is not protected from now on; check it after the run")
	}
}

// Finish ends the watch, and sets aside what the run planted. Call it once, when no process of the sandbox is left.
func (g *Guard) Finish() {
	close(g.quit)
	g.workers.Wait()
	if g.cleaner.git != nil {
		g.cleaner.git.Watch = nil
	}
	if g.watcher != nil {
		g.watcher.Close()
	}
	g.cleaner.finish()
	g.noteRefusedConfig()
	g.journal.close()
	g.checkAbsent()
	for _, line := range g.view.storeNotices {
		g.cleaner.notify(line)
	}
}
