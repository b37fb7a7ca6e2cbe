package procscan

import (
	"sync"
	"time"
)

// Work is counted in the searching thread's processor time. A busy machine does not
// stretch that, and unlike a count of links it shows a huge table that is nearly empty.
const (
	maxSearch = 20 * time.Millisecond // of processor time; past it, every running command gets the event and no program is named
	maxBurst  = time.Second
	// restPerWork is how long each unit of work takes to be forgiven.
	restPerWork = 5
)

// A budget is shared by a Finder's searches.
type budget struct {
	mu     sync.Mutex
	paidAt time.Time // when all work so far will have been forgiven
}

// spend records work that was done, and reports whether more may follow.
func (b *budget) spend(work time.Duration, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paidAt.Before(now) {
		b.paidAt = now
	}
	b.paidAt = b.paidAt.Add(work * restPerWork)
	return b.paidAt.Sub(now) < maxBurst*restPerWork
}
