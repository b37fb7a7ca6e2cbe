// Package procscan finds the process behind a socket in a sandbox's /proc.
//
// The sandbox decides how much there is to look through, so searches have a
// budget, and a process can hide: by using it up, by holding the socket in a
// thread's own table, or, unless we are root, by making itself undumpable.
// What is found is fit for a report, and not for a decision.
package procscan

import (
	"math"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
)

// A Finder searches one sandbox. Its methods are safe for concurrent use.
type Finder struct {
	proc    *os.Root
	network string // as for [NewNamer]
	lastHit atomic.Int64
	budget  budget
}

// NewFinder takes the sandbox's own /proc, which stays the caller's to close.
// If that is nil or closed, and on any system but Linux, the Finder finds nothing.
func NewFinder(proc *os.Root) *Finder { return &Finder{proc: proc} }

// Owner returns a process that holds the socket, by its number inside the sandbox.
// It gives up after 20 ms of work, and while searches take more than a fifth of a core.
func (f *Finder) Owner(inode uint64) (pid int, found bool) {
	if f.proc == nil {
		return 0, false
	}
	if pid, found = f.search(inode); found {
		f.lastHit.Store(int64(pid))
	}
	return pid, found
}

// LockLimit returns a process's soft limit on file locks, or [math.MaxUint64] if it has none.
func (f *Finder) LockLimit(pid int) (soft uint64, found bool) {
	if f.proc == nil {
		return 0, false
	}
	limits, err := f.proc.ReadFile(strconv.Itoa(pid) + "/limits")
	_, row, _ := strings.Cut(string(limits), "\nMax file locks")
	row, _, _ = strings.Cut(row, "\n")
	columns := strings.Fields(row) // soft, hard, unit
	if err != nil || len(columns) < 2 {
		return 0, false
	}
	if columns[0] == "unlimited" {
		return math.MaxUint64, true
	}
	soft, err = strconv.ParseUint(columns[0], 10, 64)
	return soft, err == nil
}
