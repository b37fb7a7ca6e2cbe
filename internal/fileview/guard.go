package fileview

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/sandbox"
)

// The guard polls, since closing an inotify descriptor would add milliseconds to every exit.
const (
	pollInterval = 20 * time.Millisecond
	pollPerMask  = 200 * time.Microsecond // keeps many masks to about 1% of a core
)

// A watchedMask is a mount that the kernel drops if the host replaces the file under it.
type watchedMask struct {
	rule     access.Rule
	critical bool
	was      fs.FileInfo
}

func (b *builder) watchMasks(mounts layout) {
	index := map[string]int{}
	for _, l := range b.limits {
		mount, mounted := mounts[l.Path]
		if !mounted || mount.level > l.Level || mount.level >= mounts.around(l.Path).level || mount.Kind == sandbox.Generated {
			continue
		}
		if i, ok := index[l.Path]; ok {
			if l.critical {
				b.watched[i].rule, b.watched[i].critical = l.Rule, true
			}
			continue
		}
		index[l.Path] = len(b.watched)
		b.watched = append(b.watched, watchedMask{l.Rule, l.critical, b.files.Lstat(l.Path).Info})
	}
	// A critical limit with no mount of its own rests on the one around it.
	for _, l := range b.limits {
		if _, own := index[l.Path]; own || !l.critical || l.absent {
			continue
		}
		if i, ok := index[mounts.around(l.Path).Path]; ok && !b.watched[i].critical {
			b.watched[i].rule.Name, b.watched[i].rule.Source, b.watched[i].critical = l.Name, l.Source, true
		}
	}
}

func (m watchedMask) replaced() bool {
	now, err := os.Lstat(m.rule.Path)
	return fsutil.IsAbsent(err) || err == nil && !os.SameFile(m.was, now)
}

// A Guard watches over one run for what mounts cannot hold.
type Guard struct {
	view    *View
	masks   []watchedMask
	journal *journal
	quit    chan struct{}
	polling sync.WaitGroup
}

// Guard starts to watch. Call it after [View.Prepare] and before the launch. If a
// denial stops holding, stop is called once, from another goroutine, and must end
// the run without waiting for [Guard.Finish].
func (v *View) Guard(stop func(reason error)) (*Guard, error) {
	g := &Guard{view: v, masks: slices.Clone(v.watched), quit: make(chan struct{})}
	var critical []watchedMask
	for i := range g.masks {
		mask := &g.masks[i]
		if mask.was == nil {
			var err error
			if mask.was, err = os.Lstat(mask.rule.Path); err != nil {
				return nil, fmt.Errorf("cannot hide egressbox's own files: %w", err)
			}
		}
		if mask.critical {
			critical = append(critical, *mask)
		}
	}
	var err error
	if g.journal, err = openJournal(v.dirs, v.cleanup); err != nil {
		return nil, fmt.Errorf("cannot record what to check after the run: %w; set XDG_STATE_HOME to a folder that you can write", err)
	}
	if len(critical)+len(v.cleanup.Links) > 0 {
		g.polling.Go(func() {
			if reason := g.poll(critical); reason != nil {
				stop(reason)
			}
		})
	}
	return g, nil
}

func (g *Guard) poll(critical []watchedMask) error {
	ticker := time.NewTicker(max(pollInterval, time.Duration(len(critical)+len(g.view.cleanup.Links))*pollPerMask))
	defer ticker.Stop()
	for {
		select {
		case <-g.quit:
			return nil
		case <-ticker.C:
		}
		for _, mask := range critical {
			if mask.replaced() {
				return fmt.Errorf("%s was replaced or removed on the host, which ends its protection by %s (%s); run the command again, or keep the file in a denied folder", mask.rule.Path, mask.rule.Name, mask.rule.Source)
			}
		}
		for _, l := range g.view.cleanup.Links {
			if swapped(l) {
				return fmt.Errorf("the link %s, which leads to a protected file, was changed", l.Path)
			}
		}
	}
}

func swapped(l hosttrust.Link) bool {
	target, err := os.Readlink(l.Path)
	return err != nil || target != l.Target
}

// Finish ends the watch, sets aside what the run planted, and returns notices
// for the user. Call it once, when no process of the sandbox is left.
func (g *Guard) Finish() []string {
	close(g.quit)
	g.polling.Wait()
	v := g.view
	notices := append(v.cleanup.run(), v.storeNotices...)
	g.journal.close()
	for _, mask := range g.masks {
		if mask.replaced() {
			notices = append(notices, fmt.Sprintf("%s was replaced on the host during the run, and was not protected from then on; check it", mask.rule.Path))
		}
	}
	reported := map[string]bool{}
	for _, l := range v.limits {
		if l.absent && !reported[l.Path] && !slices.Contains(v.missing, l.Path) && v.unheld(l) {
			if _, err := os.Lstat(l.Path); !fsutil.IsAbsent(err) {
				reported[l.Path] = true
				notices = append(notices, fmt.Sprintf("%s appeared during the run, and %s (%s) holds only for what exists at the start; check it before you use it", l.Path, l.Name, l.Source))
			}
		}
	}
	return notices
}

// unheld reports whether the mounts leave more access to a limit's path than it allows.
func (v *View) unheld(l limit) bool {
	for _, mount := range slices.Backward(v.Plan.Mounts) {
		if fsutil.Within(l.Path, mount.Path) {
			return mount.Source == mount.Path && (mount.Kind == sandbox.Writable || l.Level == access.None)
		}
	}
	return false
}
