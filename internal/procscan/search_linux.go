package procscan

import (
	"iter"
	"math"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// firstLook is how many descriptors of a process are read before the others have had their turn.
const firstLook = 128

// A search is one look for a socket, on one thread.
type search struct {
	proc    int
	link    string // what a descriptor of the socket reads as
	network string
	budget  *budget

	began, charged time.Duration // on the thread's clock
	exhausted      bool
	crowded        []int // the processes that need more than a first look
}

func (f *Finder) search(inode uint64) (pid int, found bool) {
	if !f.budget.spend(0, time.Now()) {
		return 0, false
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s := search{link: "socket:[" + strconv.FormatUint(inode, 10) + "]", network: f.network, budget: &f.budget, began: threadTime()}
	s.charged = s.began
	defer s.charge()
	proc, err := f.proc.Open(".")
	if err != nil {
		return 0, false
	}
	defer proc.Close()
	s.proc = int(proc.Fd())

	last := int(f.lastHit.Load())
	if last != 0 && s.holds(last, firstLook) {
		return last, true
	}
	for _, pid := range slices.Backward(s.processes()) {
		if pid != last && s.holds(pid, firstLook) {
			return pid, true
		}
	}
	for _, pid := range s.crowded {
		if s.holds(pid, math.MaxInt) {
			return pid, true
		}
	}
	return 0, false
}

// processes are in the order of their numbers, which is that of their age until the numbers wrap round.
func (s *search) processes() (pids []int) {
	for name := range s.names(s.proc) {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// holds looks at no more than limit of a process's descriptors.
func (s *search) holds(pid, limit int) bool {
	if !s.charge() || !s.isInNetwork(pid) {
		return false
	}
	folder, err := unix.Openat(s.proc, strconv.Itoa(pid)+"/fd", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(folder)
	var link [32]byte // longer than any socket's
	for name := range s.names(folder) {
		if limit--; limit < 0 {
			s.crowded = append(s.crowded, pid)
			break
		}
		if n, err := unix.Readlinkat(folder, name, link[:]); err == nil && string(link[:n]) == s.link {
			return true
		}
	}
	return false
}

func (s *search) isInNetwork(pid int) bool {
	if s.network == "" {
		return true
	}
	var link [32]byte
	n, err := unix.Readlinkat(s.proc, strconv.Itoa(pid)+"/ns/net", link[:])
	return err == nil && string(link[:n]) == s.network
}

// names reads a folder in small steps, for as long as the budget lasts.
func (s *search) names(folder int) iter.Seq[string] {
	return func(yield func(string) bool) {
		var entries [2 << 10]byte
		for !s.exhausted {
			n, err := unix.ReadDirent(folder, entries[:])
			if err != nil || n == 0 {
				return
			}
			_, _, names := unix.ParseDirent(entries[:n], -1, nil)
			for _, name := range names {
				if !yield(name) {
					return
				}
			}
			s.charge()
		}
	}
}

// charge pays for the work since the last call, and reports whether the search may go on.
func (s *search) charge() bool {
	if !s.exhausted {
		now := threadTime()
		s.exhausted = !s.budget.spend(now-s.charged, time.Now()) || now-s.began >= maxSearch
		s.charged = now
	}
	return !s.exhausted
}

func threadTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // Every kernel has this clock.
	return time.Duration(used.Nano())
}
