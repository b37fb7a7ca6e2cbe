package sandbox

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/headstart"
)

const (
	systemBwrap = "/usr/bin/bwrap"
	// standbyContents is how many generated files a waiting bwrap has descriptors for.
	standbyContents = 16
)

// A standby is a launcher that was started on a guess, before the settings were read. It knows nothing
// of the plan, and waits. A launch that it does not suit discards it, and starts its own.
type standby struct {
	backend   Backend
	spawned   chan struct{} // closes once the rest is set
	*launcher               // nil if it could not be started

	// These are bwrap's: the pipe from which it reads its options, and the empty files that those can name.
	options  *os.File
	contents []*os.File
	// mounts is the built-in launcher's: the host's table, opened before the namespace was copied from it.
	mounts *os.File
}

var waiting atomic.Pointer[standby]

func init() {
	headstart.Begin = beginStandby
	headstart.End = func() { useStandby("", nil) }
}

func beginStandby(backend string) {
	s := &standby{backend: Backend(backend), spawned: make(chan struct{})}
	waiting.Store(s)
	go func() {
		defer close(s.spawned)
		if s.backend == Auto {
			if s.backend = Bwrap; unix.Access(systemBwrap, unix.X_OK) != nil {
				s.backend = Builtin
			}
		}
		// The launch meets any failure again, and explains it.
		if s.backend == Builtin {
			_ = s.spawnBuiltin()
		} else if s.backend == Bwrap && isBeyondThisUser(systemBwrap) {
			_ = s.spawnBwrap()
		}
	}()
}

// isBeyondThisUser stands in for the record of what sandboxes could write, which is not known yet.
// No sandbox has changed what its user cannot. For root, nothing is beyond.
func isBeyondThisUser(name string) bool {
	var info unix.Stat_t
	isFixed := unix.Lstat(name, &info) == nil && info.Mode&unix.S_IFMT != unix.S_IFLNK && info.Mode&0o022 == 0 &&
		os.Geteuid() != 0 && int(info.Uid) != os.Geteuid()
	return isFixed && (name == "/" || isBeyondThisUser(path.Dir(name)))
}

func (s *standby) spawnBuiltin() error {
	// Not os.Open: Go's poller would take the news of a change.
	mounts, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.mounts = os.NewFile(uintptr(mounts), "mountinfo")
	s.launcher, err = spawnBuiltin()
	return err
}

// spawnBwrap starts a bwrap that waits for its options on a pipe. If this process dies
// first, it gets none, and so has an empty root with no program to run.
func (s *standby) spawnBwrap() error {
	for range standbyContents {
		file, err := memoryFile(nil)
		if err != nil {
			return err
		}
		s.contents = append(s.contents, file)
	}
	bwrapsEnd, ourEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer bwrapsEnd.Close()
	s.options = ourEnd
	s.launcher, err = spawnBwrap(systemBwrap, []string{"--args", strconv.Itoa(firstDataFD + standbyContents)}, append(slices.Clip(s.contents), bwrapsEnd))
	return err
}

// useStandby returns the waiting launcher if it is of this back end and prepare succeeds. Either way none waits afterwards.
func useStandby(backend Backend, prepare func(*standby) bool) *launcher {
	s := waiting.Swap(nil)
	if s == nil {
		return nil
	}
	<-s.spawned
	defer fdpass.Close(append([]*os.File{s.options, s.mounts}, s.contents...))
	if s.launcher == nil || s.backend == backend && s.ended.Err() == nil && prepare(s) {
		return s.launcher
	}
	s.discard()
	return nil
}

// hasTheHostsMounts is false once the host has mounted or unmounted anything, which the plan may count on.
func (s *standby) hasTheHostsMounts() bool {
	changed, err := unix.Poll([]unix.PollFd{{Fd: int32(s.mounts.Fd()), Events: unix.POLLPRI}}, 0)
	return changed == 0 && err == nil
}

// feedBwrap takes only options that the pipe holds at once, so that bwrap can never act on a part of them.
func (s *standby) feedBwrap(program string, args []string, contents [][]byte) bool {
	text := strings.Join(args, "\x00") + "\x00"
	room, _ := unix.FcntlInt(s.options.Fd(), unix.F_GETPIPE_SZ, 0) // -1 on failure
	// A NUL in a path would begin another option.
	if len(text) > room || len(contents) > len(s.contents) || strings.Count(text, "\x00") != len(args) || !isSameFile(program, systemBwrap) {
		return false
	}
	for i, content := range contents {
		if _, err := s.contents[i].WriteAt(content, 0); err != nil {
			return false
		}
	}
	_, err := s.options.WriteString(text)
	return err == nil
}

func isSameFile(a, b string) bool {
	first, _ := os.Stat(a) // nil is the same as nothing
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}
