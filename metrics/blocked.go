package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/egressbox/egressbox/policy"
)

const (
	maxDomains = 1000
	other      = "other"
	// When all places are taken, domains this idle give theirs up, so that one
	// flood of names does not blind a long-lived process for good.
	idleAfter     = time.Hour
	sweepInterval = time.Minute
)

var blockReasons = [...]policy.Reason{
	policy.ReasonNotListed, policy.ReasonDenylist, policy.ReasonDeclined, policy.ReasonTimeout,
	policy.ReasonPrivateAddress, policy.ReasonNameMismatch, policy.ReasonInvalidHost,
	policy.ReasonNetworkOff, policy.ReasonLimit, policy.ReasonRequestRule, policy.ReasonWrongToken, other,
}

// blockedDomains counts blocks under a capped set of domain labels.
type blockedDomains struct {
	counters *prometheus.CounterVec

	mu       sync.Mutex
	lastSeen map[policy.Host]time.Time
	swept    time.Time
}

func newBlockedDomains(counters *prometheus.CounterVec) *blockedDomains {
	for _, reason := range blockReasons {
		counters.WithLabelValues(other, string(reason))
	}
	return &blockedDomains{counters: counters, lastSeen: map[policy.Host]time.Time{}}
}

func (b *blockedDomains) add(host policy.Host, reason policy.Reason, times int) {
	if !slices.Contains(blockReasons[:], reason) {
		reason = other
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counters.WithLabelValues(b.label(host), string(reason)).Add(float64(times))
}

func (b *blockedDomains) label(host policy.Host) string {
	if !host.IsValid() || host.String() == other {
		return other
	}
	now := time.Now()
	if _, known := b.lastSeen[host]; !known && !b.evictIdle(now) {
		return other
	}
	b.lastSeen[host] = now
	return host.String()
}

// evictIdle reports whether a new domain can have a label.
func (b *blockedDomains) evictIdle(now time.Time) bool {
	if len(b.lastSeen) >= maxDomains && now.Sub(b.swept) >= sweepInterval {
		b.swept = now
		for host, seen := range b.lastSeen {
			if now.Sub(seen) < idleAfter {
				continue
			}
			delete(b.lastSeen, host)
			for _, reason := range blockReasons {
				b.counters.DeleteLabelValues(host.String(), string(reason))
			}
		}
	}
	return len(b.lastSeen) < maxDomains
}
