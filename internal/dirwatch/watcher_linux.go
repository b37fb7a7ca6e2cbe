package dirwatch

import (
	"encoding/binary"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Watcher is an inotify instance. A user has only 128 by default, and closing one takes milliseconds.
type Watcher struct {
	fd   int
	file *os.File
	mask uint32

	reading sync.WaitGroup

	mu     sync.Mutex
	wanted map[watchedName]bool
	// noted says of each name given to Note whether it has changed.
	noted map[watchedName]*atomic.Bool
}

// A watchedName with no name stands for all in its folder.
type watchedName struct {
	folder int32
	name   string
}

// New returns a watcher that calls changed from one goroutine, once for each batch of changes.
func New(kind Changes, changed func()) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	w := &Watcher{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), mask: unix.IN_MOVED_FROM, wanted: map[watchedName]bool{}, noted: map[watchedName]*atomic.Bool{}}
	if kind == Written {
		w.mask |= unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_DELETE
	}
	w.reading.Go(func() {
		for events := make([]byte, 16<<10); ; {
			length, err := w.file.Read(events)
			if err != nil {
				return
			}
			if w.holdsWanted(events[:length]) {
				changed()
			}
		}
	})
	return w, nil
}

// Add watches these names in a folder, or with none, all of them. Call it before Close, never beside it.
func (w *Watcher) Add(folder string, names ...string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	id, err := w.watch(folder)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		names = []string{""}
	}
	for _, name := range names {
		w.wanted[watchedName{id, strings.ToLower(name)}] = true // some file systems ignore case
	}
	return nil
}

// Note sets changed, and calls nothing, once a name in a folder changes. Call it as you would Add.
func (w *Watcher) Note(folder, name string, changed *atomic.Bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	id, err := w.watch(folder)
	if err == nil {
		w.noted[watchedName{id, strings.ToLower(name)}] = changed
	}
	return err
}

func (w *Watcher) watch(folder string) (int32, error) {
	id, err := unix.InotifyAddWatch(w.fd, folder, w.mask|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if err != nil {
		return 0, &os.PathError{Op: "inotify_add_watch", Path: folder, Err: err}
	}
	return int32(id), nil
}

func (w *Watcher) holdsWanted(events []byte) (wanted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(events) >= unix.SizeofInotifyEvent {
		folder, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := strings.ToLower(unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end]))
		if mask&unix.IN_Q_OVERFLOW != 0 || w.wanted[watchedName{folder, name}] || w.wanted[watchedName{folder, ""}] {
			wanted = true
		}
		if changed := w.noted[watchedName{folder, name}]; changed != nil {
			changed.Store(true)
		}
		events = events[end:]
	}
	return wanted
}

// Close ends the watch. What was given to Note is then up to date.
func (w *Watcher) Close() {
	if len(w.noted) > 0 && w.file.SetReadDeadline(time.Now()) == nil {
		w.reading.Wait()
		events := make([]byte, 64<<10)
		if length, err := unix.Read(w.fd, events); err == nil {
			w.holdsWanted(events[:length])
		}
	}
	w.file.Close()
}
