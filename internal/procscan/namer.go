package procscan

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/egressbox/egressbox/policy"
)

const (
	blocksAtOnce, blocksPerSecond = 1000, 100
	// maxAsked is more than can wait at a desk.
	maxAsked = 64
	// maxWait is reached when a command line lies in memory that never comes in, as from a stalled mount.
	maxWait = time.Second
)

// A Namer finds the program behind a question or a block. Questions have a budget of their own,
// which no flood of blocks uses up. Its methods are safe for concurrent use, and a nil Namer finds nothing.
type Namer struct {
	socketInode       func(policy.Origin) (uint64, error)
	questions, blocks Finder
	blockRate         *rate.Limiter
	stuck             atomic.Int64 // reads that have outlasted maxWait

	mu    sync.Mutex
	asked []asker // the latest last
}

type asker struct {
	from    policy.Origin
	process *policy.Process
}

// NewNamer takes a /proc, as [NewFinder] does. If that shows others' processes too, network
// is what the link ns/net reads as for those that count, and otherwise empty.
func NewNamer(proc *os.Root, network string, socketInode func(policy.Origin) (uint64, error)) *Namer {
	return &Namer{
		socketInode: socketInode, blockRate: rate.NewLimiter(blocksPerSecond, blocksAtOnce),
		questions: Finder{proc: proc, network: network}, blocks: Finder{proc: proc, network: network},
	}
}

// Asking returns the program that waits at a socket for an answer, or nil.
func (n *Namer) Asking(from policy.Origin) *policy.Process {
	if n == nil {
		return nil
	}
	process := n.find(&n.questions, from)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asked = append(n.asked[max(0, len(n.asked)-maxAsked+1):], asker{from, process})
	return process
}

// Refused returns the program at a socket that is being refused, or nil.
func (n *Namer) Refused(from policy.Origin) *policy.Process {
	if n == nil || !n.blockRate.Allow() {
		return nil
	}
	return n.find(&n.blocks, from)
}

// Name fills in the program behind an event, unless that allows.
func (n *Namer) Name(event *policy.Event, from policy.Origin) {
	if n == nil || event.Allows() || !from.Client.IsValid() {
		return
	}
	if event.Process == nil && (event.Reason == policy.ReasonDeclined || event.Reason == policy.ReasonTimeout) {
		event.Process = n.takeAsker(from) // It may not have waited for the end.
	}
	if event.Process == nil {
		event.Process = n.Refused(from)
	}
	if event.Process != nil {
		event.Program = event.Process.Name
	}
}

func (n *Namer) takeAsker(from policy.Origin) (process *policy.Process) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, each := range n.asked {
		if each.from == from {
			process, n.asked[i] = each.process, asker{}
		}
	}
	return process
}

// find starts nothing more while a read is stuck, so that those cannot pile up.
func (n *Namer) find(finder *Finder, from policy.Origin) *policy.Process {
	if n.stuck.Load() > 0 || !finder.budget.spend(0, time.Now()) {
		return nil
	}
	found := make(chan *policy.Process, 1)
	go func() { found <- finder.behind(func() (uint64, error) { return n.socketInode(from) }) }()
	select {
	case process := <-found:
		return process
	case <-time.After(maxWait):
		n.stuck.Add(1)
		go func() { <-found; n.stuck.Add(-1) }()
		return nil
	}
}
