package egress

import (
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

const (
	// connectionWait is how long a deferred event waits for a connection to its host.
	connectionWait = 30 * time.Second
	maxUndecided   = 1024 // past it, the oldest counts as a block at once
	// maxReached hosts are remembered at least.
	maxReached = 2048
)

// undecided makes a block of each deferred event that no connection follows: a look-up that
// raised no question, or QUIC that did not fall back. A connection's own event stands for the rest.
type undecided struct {
	check  func(policy.Target) policy.Verdict
	record recordFunc

	// settling is held from taking events out until they are recorded.
	settling sync.Mutex

	mu      sync.Mutex
	waiting []deferral // oldest first
	hosts   map[policy.Host]int
	// asking counts the connections that wait for an approver.
	asking map[policy.Host]int
	// reached has the reason for which a host's last connection was allowed.
	reached, reachedBefore map[policy.Host]policy.Reason
	timer                  *time.Timer
	closed                 bool
}

// A recordFunc is an [Options.RecordFor].
type recordFunc = func(command uint64, event policy.Event, from policy.Origin) proxy.Meter

type deferral struct {
	command uint64 // 0 if unknown
	event   policy.Event
	from    policy.Origin
	due     time.Time
}

func newUndecided(check func(policy.Target) policy.Verdict, record recordFunc) *undecided {
	return &undecided{check: check, record: record, hosts: map[policy.Host]int{}, asking: map[policy.Host]int{}}
}

// A settlingSink shows each event to undecided.
type settlingSink struct {
	Sink
	undecided *undecided
	commandOf func(policy.Event, policy.Origin) uint64
}

func (s settlingSink) Record(event policy.Event, from policy.Origin) proxy.Meter {
	var command uint64
	if event.Decision == policy.Deferred && s.commandOf != nil {
		command = s.commandOf(event, from)
	}
	defer s.undecided.observe(command, event, from)
	return s.undecided.record(command, event, from)
}

// Settle is for a command that has ended. It returns once its blocks are recorded, with those of no known command.
func (e *Egress) Settle(command uint64) {
	e.refused.Flush()
	e.decider.undecided.settle(func(d deferral) bool { return d.command == command || d.command == 0 })
}

// observe takes each event, once it is recorded.
func (u *undecided) observe(command uint64, event policy.Event, from policy.Origin) {
	switch {
	case event.Decision == policy.Deferred:
		if hasRoom := u.add(deferral{command, event, from, time.Now().Add(connectionWait)}); !hasRoom {
			u.settleOldest()
		}
	case event.Via != policy.ViaDNS:
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.forget(event.Host); event.Allows() {
			if u.reached == nil || len(u.reached) >= maxReached {
				u.reached, u.reachedBefore = map[policy.Host]policy.Reason{}, u.reached
			}
			u.reached[event.Host] = event.Reason
		}
	}
}

func (u *undecided) add(d deferral) (hasRoom bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.asking[d.event.Host] == 0 {
		u.waiting = append(u.waiting, d)
		u.hosts[d.event.Host]++
		u.schedule()
	}
	return len(u.waiting) <= maxUndecided && !u.closed
}

// ask is for a connection that may wait for longer than a look-up does. Call done once it has its answer.
func (u *undecided) ask(host policy.Host) (done func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.forget(host)
	u.asking[host]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		countDown(u.asking, host)
	}
}

func countDown(counts map[policy.Host]int, host policy.Host) {
	if counts[host]--; counts[host] == 0 {
		delete(counts, host)
	}
}

// forget needs u.mu.
func (u *undecided) forget(host policy.Host) {
	if u.hosts[host] > 0 {
		delete(u.hosts, host)
		u.waiting = slices.DeleteFunc(u.waiting, func(d deferral) bool { return d.event.Host == host })
	}
}

// schedule needs u.mu.
func (u *undecided) schedule() {
	if u.timer != nil || u.closed || len(u.waiting) == 0 {
		return
	}
	u.timer = time.AfterFunc(time.Until(u.waiting[0].due), func() {
		now := time.Now()
		u.settle(func(d deferral) bool { return !d.due.After(now) })
		u.mu.Lock()
		defer u.mu.Unlock()
		u.timer = nil
		u.schedule()
	})
}

// settle ends the wait of those that are due, and returns once their blocks are recorded.
func (u *undecided) settle(isDue func(deferral) bool) {
	u.takeAndBlock(func() (taken []deferral) {
		u.waiting = slices.DeleteFunc(u.waiting, func(d deferral) bool {
			if !isDue(d) {
				return false
			}
			taken = append(taken, d)
			return true
		})
		return taken
	})
}

func (u *undecided) settleOldest() {
	u.takeAndBlock(func() (taken []deferral) {
		count := min(1, len(u.waiting))
		taken, u.waiting = u.waiting[:count], u.waiting[count:]
		return taken
	})
}

func (u *undecided) takeAndBlock(take func() []deferral) {
	u.settling.Lock()
	defer u.settling.Unlock()
	u.mu.Lock()
	taken := take()
	for _, d := range taken {
		countDown(u.hosts, d.event.Host)
	}
	u.mu.Unlock()
	for _, d := range taken {
		if event := d.event; !u.wasAllowed(event) {
			event.Time, event.Decision = time.Now(), policy.Blocked
			if event.Via == policy.ViaDNS && event.Detail == "" {
				event.Detail = "only looked up"
			}
			u.record(d.command, event, d.from)
		}
	}
}

// wasAllowed reports whether something other than a later connection speaks for the event.
// A browser tries QUIC beside a connection that it has, and keeps to that one.
func (u *undecided) wasAllowed(event policy.Event) bool {
	u.mu.Lock()
	reason, wasReached := u.reached[event.Host]
	if !wasReached {
		reason, wasReached = u.reachedBefore[event.Host]
	}
	u.mu.Unlock()
	return reason == policy.ReasonApproved || (wasReached || event.Via == policy.ViaDNS) && u.check(event.Target()).Allows()
}

// close settles all that waits, and from then on whatever comes.
func (u *undecided) close() {
	u.mu.Lock()
	if u.closed = true; u.timer != nil {
		u.timer.Stop()
	}
	u.mu.Unlock()
	u.settle(func(deferral) bool { return true })
}
