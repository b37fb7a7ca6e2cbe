package api

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxRecent    = 100 // decisions, and as many commands; the oldest goes
	shownBlocked = 20  // unless the request says
	chartMinutes = 30
)

// activity is what the page shows of the past, in tables of a fixed size.
type activity struct {
	mu       sync.Mutex
	recent   []recentDecision // oldest first
	commands []recentCommand  // likewise
	blocked  hostTable
	unlisted hostTable
	minutes  [chartMinutes]minute // a ring, by the minute's number
}

// A row keeps its sandbox, which may have ended by the time that somebody looks.
type recentDecision struct {
	runlink.Decision
	from approvals.Sandbox
}

type recentCommand struct {
	runlink.Command
	Run  string `json:"run"`
	from approvals.Sandbox
}

type minute struct {
	Start   time.Time `json:"start"`
	Allowed int       `json:"allowed"`
	Blocked int       `json:"blocked"`
}

type activityReport struct {
	Recent         []recentDecision    `json:"recent"`
	Commands       []recentCommand     `json:"commands"`
	Sandboxes      []approvals.Sandbox `json:"sandboxes"` // of Recent and Commands
	Blocked        []blockedHost       `json:"blocked"`
	BlockedTotal   int                 `json:"blockedTotal"`
	BlockedDropped bool                `json:"blockedDropped"`
	// Unlisted hosts are those that only the open network allowed.
	Unlisted        []blockedHost `json:"unlisted"`
	UnlistedTotal   int           `json:"unlistedTotal"`
	UnlistedDropped bool          `json:"unlistedDropped"`
	Minutes         []minute      `json:"minutes"`
}

func newActivity() *activity { return &activity{} }

func (a *activity) add(from approvals.Sandbox, decision runlink.Decision) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.remember(recentDecision{decision, from})
	now := a.minuteAt(time.Now())
	switch decision.Decision {
	case policy.Allowed:
		now.Allowed += decision.Count
		if decision.IsUnlisted() {
			a.unlisted.count(from, decision)
		}
	case policy.Blocked:
		now.Blocked += decision.Count
		if decision.Host.IsValid() {
			a.blocked.count(from, decision)
		}
	}
}

func (a *activity) addCommand(from approvals.Sandbox, command runlink.Command) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.commands = append(a.commands[max(0, len(a.commands)-maxRecent+1):], recentCommand{command, from.ID, from})
}

// remember folds a repeat into its earlier row, so that one busy host cannot push out the rest.
func (a *activity) remember(decision recentDecision) {
	repeats := func(earlier recentDecision) bool {
		earlier.Time, earlier.Process = decision.Time, decision.Process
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

// report holds, of the blocked and the unlisted hosts that have the sought text, the first limit.
func (a *activity) report(sought string, limit int) activityReport {
	a.mu.Lock()
	defer a.mu.Unlock()
	report := activityReport{
		Recent: newestFirst(a.recent), Commands: newestFirst(a.commands), Sandboxes: a.sandboxes(),
		BlockedDropped: a.blocked.hasDropped, UnlistedDropped: a.unlisted.hasDropped,
	}
	report.Blocked, report.BlockedTotal = a.blocked.find(sought, limit)
	report.Unlisted, report.UnlistedTotal = a.unlisted.find(sought, limit)
	now := time.Now()
	for ago := chartMinutes - 1; ago >= 0; ago-- {
		report.Minutes = append(report.Minutes, *a.minuteAt(now.Add(-time.Duration(ago) * time.Minute)))
	}
	return report
}

func newestFirst[T any](rows []T) []T {
	reversed := append([]T{}, rows...)
	slices.Reverse(reversed)
	return reversed
}

func (a *activity) sandboxes() []approvals.Sandbox {
	byID := map[string]approvals.Sandbox{}
	for _, row := range a.recent {
		byID[row.from.ID] = row.from
	}
	for _, row := range a.commands {
		byID[row.from.ID] = row.from
	}
	return slices.AppendSeq([]approvals.Sandbox{}, maps.Values(byID))
}

func (s *Server) showActivity(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(shownBlocked)))
	if err != nil || limit < 0 {
		return refuse(http.StatusBadRequest, "the limit must be a number of hosts, such as %d", shownBlocked)
	}
	report := s.feed.activity.report(strings.ToLower(strings.TrimSpace(query.Get("find"))), limit)
	s.rejudge(report.Blocked)
	s.rejudge(report.Unlisted)
	return reply(w, report)
}

func (s *Server) rejudge(rows []blockedHost) {
	if len(rows) == 0 {
		return
	}
	running := map[string]bool{}
	for _, sandbox := range s.hub.Sandboxes() {
		running[sandbox.ID] = true
	}
	blocks := make([]Block, len(rows))
	for i, row := range rows {
		blocks[i] = row.last
		blocks[i].IsRunning = running[row.last.Run]
	}
	for i, verdict := range s.options.Rules.Rejudge(blocks) {
		rows[i].Now = verdict
	}
}
