package relay

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// All of a user's pipes share one allowance, 64 MiB by default, and past it
// each new pipe of that user shrinks. So we keep few, and not for long.
const (
	pipeSize  = 1 << 20
	maxPipes  = 16 // in one process; further streams go through a buffer
	pipeSweep = time.Second
)

type pipe struct{ readEnd, writeEnd int }

// A pipePool lends empty pipes.
type pipePool struct {
	mu       sync.Mutex
	free     []*pipe
	open     int // free or lent
	sweepDue bool
}

var pipes pipePool

// get returns nil if no pipe can be had.
func (p *pipePool) get() *pipe {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		lent := p.free[last]
		p.free = p.free[:last]
		return lent
	}
	var ends [2]int
	if p.open >= maxPipes || unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, pipeSize) // A small pipe works too.
	p.open++
	return &pipe{ends[0], ends[1]}
}

func (p *pipePool) put(empty *pipe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, empty)
	if !p.sweepDue {
		p.sweepDue = true
		time.AfterFunc(pipeSweep, p.sweep)
	}
}

func (p *pipePool) discard(lent *pipe) {
	unix.Close(lent.readEnd)
	unix.Close(lent.writeEnd)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
}

func (p *pipePool) sweep() {
	p.mu.Lock()
	unused := p.free
	p.free, p.sweepDue = nil, false
	p.mu.Unlock()
	for _, each := range unused {
		p.discard(each)
	}
}
