package api

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxRecent       = 100
	maxBlockedHosts = 1000
	shownBlocked    = 20
	chartMinutes    = 30
)

// activity is what the page shows of the past, in tables of a fixed size.
type activity struct {
	mu      sync.Mutex
	recent  []runlink.Decision // oldest first
	blocked map[string]*blockedHost
	minutes [chartMinutes]minute // a ring, by the minute's number
}

type blockedHost struct {
	Host   policy.Host   `json:"host"`
	Rule   string        `json:"rule"`
	Count  int           `json:"count"`
	Reason policy.Reason `json:"reason"` // of the last block
	LastAt time.Time     `json:"lastAt"`
	// Allowable says that the last block was for want of Rule.
	Allowable bool `json:"allowable"`
}

type minute struct {
	Start   time.Time `json:"start"`
	Allowed int       `json:"allowed"`
	Blocked int       `json:"blocked"`
}

type activityReport struct {
	Recent  []runlink.Decision `json:"recent"`
	Blocked []blockedHost      `json:"blocked"`
	Minutes []minute           `json:"minutes"`
}

func newActivity() *activity { return &activity{blocked: map[string]*blockedHost{}} }

func (a *activity) add(decision runlink.Decision) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.remember(decision)
	now := a.minuteAt(time.Now())
	switch decision.Decision {
	case policy.Allowed:
		now.Allowed += decision.Count
	case policy.Blocked:
		now.Blocked += decision.Count
		if decision.Host.IsValid() {
			a.countBlock(decision)
		}
	}
}

// remember folds a repeat into its earlier row, so that one busy host cannot push out the rest.
func (a *activity) remember(decision runlink.Decision) {
	repeats := func(earlier runlink.Decision) bool {
		earlier.Time = decision.Time
		return earlier.Event == decision.Event
	}
	if i := slices.IndexFunc(a.recent, repeats); i >= 0 {
		decision.Count += a.recent[i].Count
		a.recent = slices.Delete(a.recent, i, i+1)
	}
	a.recent = append(a.recent[max(0, len(a.recent)-maxRecent+1):], decision)
}

func (a *activity) minuteAt(at time.Time) *minute {
	start := at.Truncate(time.Minute).UTC()
	slot := &a.minutes[uint64(start.Unix()/60)%chartMinutes]
	if !slot.Start.Equal(start) {
		*slot = minute{Start: start}
	}
	return slot
}

func (a *activity) countBlock(decision runlink.Decision) {
	rule := policy.RuleFor(decision.Target()).String()
	row := a.blocked[rule]
	if row == nil {
		if len(a.blocked) >= maxBlockedHosts {
			// Half go at once, so that a flood of names does not sort the table for each.
			for _, rare := range a.ranking()[maxBlockedHosts/2:] {
				delete(a.blocked, rare.Rule)
			}
		}
		row = &blockedHost{Host: decision.Host, Rule: rule}
		a.blocked[rule] = row
	}
	row.Count += decision.Count
	row.Reason, row.LastAt = decision.Reason, decision.Time
}

func (a *activity) ranking() []*blockedHost {
	return slices.SortedFunc(maps.Values(a.blocked), func(x, y *blockedHost) int {
		return cmp.Or(cmp.Compare(y.Count, x.Count), y.LastAt.Compare(x.LastAt), cmp.Compare(x.Rule, y.Rule))
	})
}

func (a *activity) report() activityReport {
	a.mu.Lock()
	defer a.mu.Unlock()
	report := activityReport{Recent: append([]runlink.Decision{}, a.recent...), Blocked: []blockedHost{}}
	slices.Reverse(report.Recent)
	for _, row := range a.ranking()[:min(len(a.blocked), shownBlocked)] {
		_, err := policy.ParseAllowRule(row.Rule)
		row.Allowable = err == nil && slices.Contains([]policy.Reason{policy.ReasonNotListed, policy.ReasonTimeout, policy.ReasonDeclined}, row.Reason)
		report.Blocked = append(report.Blocked, *row)
	}
	now := time.Now()
	for ago := chartMinutes - 1; ago >= 0; ago-- {
		report.Minutes = append(report.Minutes, *a.minuteAt(now.Add(-time.Duration(ago) * time.Minute)))
	}
	return report
}

func (s *Server) showActivity(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, s.feed.activity.report())
}
