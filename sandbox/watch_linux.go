package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/dirwatch"
)

// The kernel tells at once of a mount that it drops. But a mount follows a file that
// is renamed, of which only inotify tells; without that, the list is read at intervals.
const (
	relaxedInterval = 500 * time.Millisecond
	urgentInterval  = 20 * time.Millisecond
)

// A mountWatch runs in init, so that it goes on while the host is suspended.
type mountWatch struct {
	table    int // /proc/self/mountinfo
	interval time.Duration
	renamed  chan struct{}
	// dropped has room for every index, so that no check waits for the host.
	dropped  chan int
	reported chan struct{}
	lost     chan struct{}

	mu      sync.Mutex
	watched []Watch
	held    map[int]string // how the table spells each that is still in place, by index
	killed  bool
	drops   int
}

// newMountWatch fails if an essential mount has gone already.
func newMountWatch(watched []Watch, host io.Writer) (*mountWatch, error) {
	w := &mountWatch{
		watched: watched, held: map[int]string{}, interval: relaxedInterval,
		renamed: make(chan struct{}, 1), dropped: make(chan int, len(watched)), reported: make(chan struct{}), lost: make(chan struct{}),
	}
	var err error
	if w.table, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("cannot watch the mounts: %w", err)
	}
	if err := w.hearOfRenames(); err != nil {
		w.interval = urgentInterval
		cause := fmt.Sprintf("if the host renames a denied file, that is noticed only within %v (%v)", urgentInterval, err)
		if !errors.Is(err, os.ErrPermission) {
			cause += "; raise the fs.inotify limits"
		}
		if err := (report{reportRenamesGap, cause}).send(host); err != nil {
			return nil, err
		}
	}
	points := w.mountPoints()
	for i, each := range watched {
		w.held[i] = each.Path
		if points[each.Path] {
			continue
		}
		// Some file systems ignore case.
		all := slices.Collect(maps.Keys(points))
		if other := slices.IndexFunc(all, func(point string) bool { return strings.EqualFold(point, each.Path) }); other >= 0 {
			w.held[i] = all[other]
		} else if each.Essential {
			return nil, fmt.Errorf("%s changed while the sandbox was being built; run the command again", each.Path)
		} else {
			w.drop(i)
		}
	}
	return w, nil
}

func (w *mountWatch) hearOfRenames() (err error) {
	var watcher *dirwatch.Watcher
	added := map[string]bool{"/": true}
	for _, each := range w.watched {
		for name := each.Path; each.Essential && !added[name] && err == nil; name = path.Dir(name) {
			if added[name] = true; watcher == nil {
				if watcher, err = dirwatch.New(dirwatch.MovedAway, func() { wake(w.renamed) }); err != nil {
					break
				}
			}
			err = watcher.Add(path.Dir(name), path.Base(name))
		}
	}
	return err
}

// mountPoints returns none if the table cannot be read, which then counts as the loss of all.
func (w *mountWatch) mountPoints() map[string]bool {
	var table []byte
	for chunk := make([]byte, 16<<10); ; {
		length, err := unix.Pread(w.table, chunk, int64(len(table)))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return nil
		} else if length == 0 {
			break
		}
		table = append(table, chunk[:max(length, 0)]...)
	}
	points := map[string]bool{}
	for _, m := range parseMountTable(table) {
		points[m.point] = true
	}
	return points
}

// start returns a channel that is closed when an essential mount is lost. What happened before is still waiting in the kernel.
func (w *mountWatch) start(host io.Writer) <-chan struct{} {
	go func() {
		defer close(w.reported)
		for index := range w.dropped {
			_ = report{reportDropped, strconv.Itoa(index)}.send(host) // without a host, the sandbox ends anyway
		}
	}()
	go func() {
		for range w.renamed {
			w.check(w.mountPoints)
		}
	}()
	go func() {
		for pause := w.interval; ; {
			_, err := unix.Poll([]unix.PollFd{{Fd: int32(w.table), Events: unix.POLLPRI}}, int(pause.Milliseconds()))
			if err != nil && !errors.Is(err, unix.EINTR) {
				w.check(func() map[string]bool { return nil })
				return
			}
			began := time.Now()
			w.check(w.mountPoints)
			pause = max(w.interval, 20*time.Since(began)) // thousands of mounts must not take a whole core
		}
	}()
	return w.lost
}

// hasLostEssential looks now.
func (w *mountWatch) hasLostEssential() bool {
	if slices.ContainsFunc(w.watched, func(each Watch) bool { return each.Essential }) {
		w.check(w.mountPoints)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.killed
}

func (w *mountWatch) check(read func() map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	points := read()
	for i, point := range w.held {
		if !points[point] {
			w.drop(i)
		}
	}
}

func (w *mountWatch) drop(index int) {
	if w.watched[index].Essential && !w.killed {
		w.killed = true
		// Not killAll: a timer could continue a stopped process, to read the file meanwhile.
		signalAll(unix.SIGKILL)
		close(w.lost)
	}
	w.drops++
	delete(w.held, index)
	w.dropped <- index
}

func (w *mountWatch) hasLostNone() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.drops == 0
}

// finish catches a command that was quicker than the watch, and reports whether an essential mount was lost.
func (w *mountWatch) finish() bool {
	w.check(w.mountPoints)
	w.mu.Lock()
	clear(w.held)
	close(w.dropped)
	killed := w.killed
	w.mu.Unlock()
	<-w.reported
	return killed
}

// signalAll reaches every other process of the sandbox. Outside one it would reach all of the user's.
func signalAll(signal unix.Signal) {
	if os.Getpid() == 1 {
		_ = unix.Kill(-1, signal) // there may be none
	}
}
