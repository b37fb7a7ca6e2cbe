package dnsfilter

import (
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/policy"
)

const (
	maxRecentLookups = 1024
	// lookupWindow is how far apart the queries of one look-up may be.
	lookupWindow = 2 * time.Second
)

// reportAndPack reports the decision, and returns the reply.
func (f *Filter) reportAndPack(query *dns.Msg, r result, from policy.Origin, size int) []byte {
	if r.event.Decision != "" && !f.repeats.isRepeat(r.event, query.Question[0].Qtype) {
		if r.mayBeExpansion {
			f.hold(query.Question[0], r.event, from)
		} else {
			f.report(r.event, from)
		}
	}
	return packReply(query, r, size)
}

func (f *Filter) report(event policy.Event, from policy.Origin) {
	event.Time, event.Via = time.Now(), policy.ViaDNS
	if f.options.ReportFrom != nil {
		f.options.ReportFrom(event, from)
	} else if f.options.Report != nil {
		f.options.Report(event)
	}
}

// A repeatFilter folds the queries of one look-up into one event. It counts each
// type, so look-ups of one name that run side by side get an event each, for
// the query that comes first. It cannot go by the socket: Go uses one for each type.
type repeatFilter struct {
	mu     sync.Mutex
	recent map[policy.Event]recentLookups
}

type recentLookups struct {
	events  int
	queries [3]int // of each type
	until   time.Time
}

func (r *repeatFilter) isRepeat(event policy.Event, qtype uint16) bool {
	position := slices.Index([]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS}, qtype)
	if position < 0 {
		return false
	}
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.recent[event]
	if !now.Before(seen.until) {
		seen = recentLookups{}
	}
	seen.queries[position]++
	repeats := seen.queries[position] <= seen.events
	if !repeats {
		seen.events, seen.until = seen.events+1, now.Add(lookupWindow)
		if r.recent == nil || len(r.recent) >= maxRecentLookups {
			r.recent = map[policy.Event]recentLookups{}
		}
	}
	r.recent[event] = seen
	return repeats
}
