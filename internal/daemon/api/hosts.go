package api

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/policy"
)

const maxBlockedHosts = 1000 // past it, the rarer half goes, and the page says so

// A hostTable ranks the hosts that were blocked, or that would be without the open network.
type hostTable struct {
	rows       map[string]*blockedHost // by rule
	hasDropped bool
}

type blockedHost struct {
	Host   policy.Host   `json:"host"`
	Rule   string        `json:"rule"`
	Count  int           `json:"count"`
	Reason policy.Reason `json:"reason"` // of the last block
	LastAt time.Time     `json:"lastAt"`
	// Allowable says that the last block was for want of Rule.
	Allowable bool `json:"allowable"`
	// Now is what the rules in force make of the last block.
	Now  policy.Verdict `json:"now,omitzero"`
	last Block
}

func (t *hostTable) count(from approvals.Sandbox, decision runlink.Decision) {
	wanted := decision.Wanted()
	rule := policy.RuleFor(wanted).String()
	row := t.rows[rule]
	if row == nil {
		if t.rows == nil {
			t.rows = map[string]*blockedHost{}
		} else if len(t.rows) >= maxBlockedHosts {
			// Half go at once, so that a flood of names does not sort the table for each.
			for _, rare := range t.ranking()[maxBlockedHosts/2:] {
				delete(t.rows, rare.Rule)
			}
			t.hasDropped = true
		}
		row = &blockedHost{Host: wanted.Host, Rule: rule}
		t.rows[rule] = row
	}
	row.Count += decision.Count
	row.Reason, row.LastAt = decision.Reason, decision.Time
	row.last = Block{Event: decision.Event, Project: from.Project}
}

func (t *hostTable) ranking() []*blockedHost {
	return slices.SortedFunc(maps.Values(t.rows), func(x, y *blockedHost) int {
		return cmp.Or(cmp.Compare(y.Count, x.Count), y.LastAt.Compare(x.LastAt), cmp.Compare(x.Rule, y.Rule))
	})
}

// find returns, of the hosts that have the sought text, the first limit and their whole number.
func (t *hostTable) find(sought string, limit int) (rows []blockedHost, total int) {
	found := slices.DeleteFunc(t.ranking(), func(row *blockedHost) bool { return !strings.Contains(row.last.Wanted().String(), sought) })
	rows = []blockedHost{}
	for _, row := range found[:min(len(found), limit)] {
		_, err := policy.ParseAllowRule(row.Rule)
		row.Allowable = err == nil && slices.Contains([]policy.Reason{policy.ReasonNotListed, policy.ReasonTimeout, policy.ReasonDeclined, policy.ReasonOpen}, row.Reason)
		rows = append(rows, *row)
	}
	return rows, len(found)
}
