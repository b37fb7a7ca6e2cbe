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
		f.report(r.event, from)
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

// A repeatFilter folds the queries of one look-up into one event. A type that
// comes a second time starts a new look-up, so counts stay true.
type repeatFilter struct {
	mu     sync.Mutex
	recent map[policy.Event]recentLookup
}

type recentLookup struct {
	types uint8 // a bit for each type seen
	until time.Time
}

func (r *repeatFilter) isRepeat(event policy.Event, qtype uint16) bool {
	position := slices.Index([]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS}, qtype)
	if position < 0 {
		return false
	}
	bit, now := uint8(1)<<position, time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.recent[event]; last.types&bit == 0 && now.Before(last.until) {
		r.recent[event] = recentLookup{last.types | bit, last.until}
		return true
	}
	if r.recent == nil || len(r.recent) >= maxRecentLookups {
		r.recent = map[policy.Event]recentLookup{}
	}
	r.recent[event] = recentLookup{bit, now.Add(lookupWindow)}
	return false
}
