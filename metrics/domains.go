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
	policy.ReasonNetworkOff, policy.ReasonLimit, policy.ReasonRequestRule, policy.ReasonWrongToken, policy.ReasonNotTCP, other,
}

// blockedDomains counts blocks. It also keeps the time of each series' last rise, because
// a counter cannot show its first, nor one that brings it back to its value before a restart.
type blockedDomains struct {
	counters *prometheus.CounterVec
	times    *prometheus.GaugeVec
	labels   domainLabels
}

func newBlockedDomains(counters *prometheus.CounterVec, times *prometheus.GaugeVec) *blockedDomains {
	for _, reason := range blockReasons {
		counters.WithLabelValues(other, string(reason))
		times.WithLabelValues(other, string(reason))
	}
	return &blockedDomains{counters: counters, times: times, labels: domainLabels{remove: func(domain string) {
		for _, reason := range blockReasons {
			counters.DeleteLabelValues(domain, string(reason))
			times.DeleteLabelValues(domain, string(reason))
		}
	}}}
}

func (b *blockedDomains) add(host policy.Host, reason policy.Reason, times int) {
	if !slices.Contains(blockReasons[:], reason) {
		reason = other
	}
	b.labels.use(host, func(domain string) {
		b.counters.WithLabelValues(domain, string(reason)).Add(float64(times))
		b.times.WithLabelValues(domain, string(reason)).SetToCurrentTime()
	})
}

// unlistedDomains has labels of its own, so that it takes none from the blocks.
type unlistedDomains struct {
	counters *prometheus.CounterVec
	labels   domainLabels
}

func newUnlistedDomains(counters *prometheus.CounterVec) *unlistedDomains {
	counters.WithLabelValues(other)
	return &unlistedDomains{counters: counters, labels: domainLabels{remove: func(domain string) { counters.DeleteLabelValues(domain) }}}
}

func (u *unlistedDomains) add(host policy.Host, times int) {
	u.labels.use(host, func(domain string) { u.counters.WithLabelValues(domain).Add(float64(times)) })
}

// domainLabels is a capped set of values for the label domain.
type domainLabels struct {
	// remove deletes the series of a domain that has given its place up.
	remove func(domain string)

	mu       sync.Mutex
	lastSeen map[policy.Host]time.Time
	swept    time.Time
}

// use calls count with the host's label, which is not removed meanwhile.
func (d *domainLabels) use(host policy.Host, count func(domain string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	count(d.label(host))
}

func (d *domainLabels) label(host policy.Host) string {
	if !host.IsValid() || host.String() == other {
		return other
	}
	now := time.Now()
	if _, known := d.lastSeen[host]; !known && !d.evictIdle(now) {
		return other
	}
	if d.lastSeen == nil {
		d.lastSeen = map[policy.Host]time.Time{}
	}
	d.lastSeen[host] = now
	return host.String()
}

// evictIdle reports whether a new domain can have a label.
func (d *domainLabels) evictIdle(now time.Time) bool {
	if len(d.lastSeen) >= maxDomains && now.Sub(d.swept) >= sweepInterval {
		d.swept = now
		for host, seen := range d.lastSeen {
			if now.Sub(seen) >= idleAfter {
				delete(d.lastSeen, host)
				d.remove(host.String())
			}
		}
	}
	return len(d.lastSeen) < maxDomains
}
