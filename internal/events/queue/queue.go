// Package queue keeps a reader that stalls from holding up whoever has something to tell it.
package queue

import (
	"context"
	"sync"
	"time"
)

// A Priority is how many calls may be waiting before one more of its kind is
// dropped. So no flood of allowed traffic hides a block, and none of blocks a notice.
type Priority int

// The priorities.
const (
	Routine Priority = 8 << 10
	Block   Priority = 16 << 10
	Notice  Priority = 17 << 10
)

// A Queue stands between decisions and a reader that may stall, such as a full
// pipe. It makes the calls in order, on one goroutine that lives only while it has some.
type Queue struct {
	// Dropped, if set, hears how many calls did not fit, once the reader has caught up.
	Dropped func(count int)

	mu        sync.Mutex
	waiting   []func()
	idle      chan struct{} // closed by the goroutine as it ends; nil while there is none
	dropped   int
	delivered int
	closed    bool
}

// Add never waits.
func (q *Queue) Add(priority Priority, call func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
	case len(q.waiting) >= int(priority):
		q.dropped++
	default:
		if q.waiting = append(q.waiting, call); q.idle == nil {
			q.idle = make(chan struct{})
			go func() {
				for next := q.next(); next != nil; next = q.next() {
					next()
				}
			}()
		}
	}
}

func (q *Queue) next() (call func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.delivered++
	switch count := q.dropped; {
	case len(q.waiting) > 0:
		call, q.waiting[0], q.waiting = q.waiting[0], nil, q.waiting[1:]
	case count > 0 && q.Dropped != nil:
		call, q.dropped = func() { q.Dropped(count) }, 0
	default:
		close(q.idle)
		q.idle = nil
	}
	return call
}

// Flush waits for the calls, and reports whether all were made. It gives up when
// ctx ends, or when one call has taken longer than patience.
func (q *Queue) Flush(ctx context.Context, patience time.Duration) bool {
	for before := -1; ; {
		q.mu.Lock()
		idle, delivered := q.idle, q.delivered
		q.mu.Unlock()
		if idle == nil || delivered == before || ctx.Err() != nil {
			return idle == nil
		}
		select {
		case <-idle:
			return true
		case <-ctx.Done():
		case <-time.After(patience):
			before = delivered
		}
	}
}

// Close starts no more calls, and returns how many were never made.
func (q *Queue) Close() (lost int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lost = len(q.waiting) + q.dropped
	q.closed, q.waiting, q.dropped = true, nil, 0
	return lost
}
