package dirwatch

import (
	"encoding/binary"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A Watcher is an inotify instance. A user has only 128 by default, and closing one takes milliseconds.
type Watcher struct {
	fd   int
	file *os.File
	mask uint32

	mu     sync.Mutex
	wanted map[watchedName]bool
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
	w := &Watcher{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), mask: unix.IN_MOVED_FROM, wanted: map[watchedName]bool{}}
	if kind == Written {
		w.mask |= unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_DELETE
	}
	go func() {
		for events := make([]byte, 16<<10); ; {
			length, err := w.file.Read(events)
			if err != nil {
				return
			}
			if w.holdsWanted(events[:length]) {
				changed()
			}
		}
	}()
	return w, nil
}

// Add watches these names in a folder, or with none, all of them. Call it before Close, never beside it.
func (w *Watcher) Add(folder string, names ...string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	id, err := unix.InotifyAddWatch(w.fd, folder, w.mask|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if err != nil {
		return &os.PathError{Op: "inotify_add_watch", Path: folder, Err: err}
	}
	if len(names) == 0 {
		names = []string{""}
	}
	for _, name := range names {
		w.wanted[watchedName{int32(id), strings.ToLower(name)}] = true // some file systems ignore case
	}
	return nil
}

func (w *Watcher) holdsWanted(events []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(events) >= unix.SizeofInotifyEvent {
		folder, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := strings.ToLower(unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end]))
		if mask&unix.IN_Q_OVERFLOW != 0 || w.wanted[watchedName{folder, name}] || w.wanted[watchedName{folder, ""}] {
			return true
		}
		events = events[end:]
	}
	return false
}

// Close ends the watch.
func (w *Watcher) Close() { w.file.Close() }
