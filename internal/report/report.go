// Package report tells a host app or a CI job what a command did, through files that
// the command can neither read nor write: --report, --events and --answers.
package report

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

const (
	formatVersion = 1
	// maxRows is for each list.
	maxRows    = 10_000
	maxNotices = 200 // past it, the report is marked incomplete
	maxNotice  = 4096

	maxPrograms, maxProgramsInRow = 256, 4
)

// A Report is what one command, or one sandbox, came to.
type Report struct {
	Version int       `json:"v"`
	Run     string    `json:"run"`
	Name    string    `json:"name"`
	Status  int       `json:"status"`
	Allowed []Allowed `json:"allowed"`
	Blocked []Blocked `json:"blocked"`
	// Unlisted is what only the open network allowed.
	Unlisted []Unlisted `json:"unlisted,omitempty"`
	Notices  []string   `json:"notices"`
	// Error says why the command never started, or why egressbox killed it.
	Error string `json:"error,omitempty"`
	// Incomplete says that the lists lack something.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Allowed sums up the connections and plain requests to one target.
type Allowed struct {
	Host     policy.Host `json:"host"`
	Port     uint16      `json:"port"`
	Count    int         `json:"count"`
	Sent     int64       `json:"sent"`
	Received int64       `json:"received"`
}

// Blocked sums up the refusals of one target for one reason. A look-up has port 0.
type Blocked struct {
	Host   policy.Host   `json:"host"`
	Port   uint16        `json:"port"`
	Reason policy.Reason `json:"reason"`
	Count  int           `json:"count"`
	// Explanation is the reason that an approver gave.
	Explanation string `json:"explanation,omitempty"`
	// Programs has the first few that were found, one for each command line and folder.
	Programs []policy.Process `json:"programs,omitempty"`
}

// Unlisted counts the connections and plain requests to one target, or with port 0 the look-ups of a name that had none.
type Unlisted struct {
	Host  policy.Host `json:"host"`
	Port  uint16      `json:"port"`
	Count int         `json:"count"`
}

type refusal struct {
	target      policy.Target
	reason      policy.Reason
	explanation string
}

// A Tally gathers a report. Its zero value is ready, and its methods are safe for concurrent use.
type Tally struct {
	mu         sync.Mutex
	allowed    map[policy.Target]*traffic
	blocked    map[refusal]*Blocked
	programs   int // in all of blocked
	unlisted   map[policy.Target]int
	notices    []string
	incomplete bool
	open       int
	settled    chan struct{} // if not nil, closed once no connection is open
}

// traffic is the meter of one target's connections.
type traffic struct {
	tally          *Tally
	count          int
	sent, received atomic.Int64
}

// Observe counts a decision, and returns the meter for an allowed connection.
func (t *Tally) Observe(event policy.Event) proxy.Meter {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.allowed == nil {
		t.allowed, t.blocked, t.unlisted = map[policy.Target]*traffic{}, map[refusal]*Blocked{}, map[policy.Target]int{}
	}
	if event.IsUnlisted() {
		t.addUnlisted(event.Target())
	}
	switch target, key := event.Target(), (refusal{event.Wanted(), event.Reason, event.Explanation}); {
	case event.Decision == policy.Blocked && (t.blocked[key] != nil || len(t.blocked) < maxRows):
		row := cmp.Or(t.blocked[key], &Blocked{Host: key.target.Host, Port: event.Port, Reason: event.Reason, Explanation: event.Explanation})
		t.blocked[key] = row
		row.Count++
		t.addProgram(row, event.Process)
	case event.Decision != policy.Blocked && (!event.Allows() || event.Port == 0):
	case event.Allows() && (t.allowed[target] != nil || len(t.allowed) < maxRows):
		meter := cmp.Or(t.allowed[target], &traffic{tally: t})
		t.allowed[target] = meter
		meter.count++
		return meter
	default:
		t.incomplete = true
	}
	return nil
}

func (t *Tally) addUnlisted(target policy.Target) {
	if t.unlisted[target] > 0 || len(t.unlisted) < maxRows {
		t.unlisted[target]++
	} else {
		t.incomplete = true
	}
}

func (t *Tally) unlistedRows() (rows []Unlisted) {
	connected := map[policy.Host]bool{}
	for target := range t.allowed {
		connected[target.Host] = true
	}
	for target, count := range t.unlisted {
		if target.Port != 0 || !connected[target.Host] {
			rows = append(rows, Unlisted{target.Host, target.Port, count})
		}
	}
	slices.SortFunc(rows, func(a, b Unlisted) int {
		return cmp.Or(cmp.Compare(a.Host.String(), b.Host.String()), cmp.Compare(a.Port, b.Port))
	})
	return rows
}

func (t *Tally) addProgram(row *Blocked, process *policy.Process) {
	isSame := func(other policy.Process) bool {
		return other.Dir == process.Dir && slices.Equal(other.Command, process.Command)
	}
	if process != nil && t.programs < maxPrograms && len(row.Programs) < maxProgramsInRow && !slices.ContainsFunc(row.Programs, isSame) {
		row.Programs = append(row.Programs, *process)
		t.programs++
	}
}

func (m *traffic) Connections(delta int) {
	t := m.tally
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open += delta; t.open == 0 && t.settled != nil {
		close(t.settled)
		t.settled = nil
	}
}

func (m *traffic) Transferred(sent, received int64) {
	m.sent.Add(sent)
	m.received.Add(received)
}

func (*traffic) Dialed(time.Duration) {}

// Settle waits for the last bytes to be counted. A background process may keep a connection open, so ctx should end soon.
func (t *Tally) Settle(ctx context.Context) {
	settled := make(chan struct{})
	t.mu.Lock()
	if t.open == 0 {
		close(settled)
	} else {
		t.settled = settled
	}
	t.mu.Unlock()
	select {
	case <-settled:
	case <-ctx.Done():
	}
}

// Notice adds a line for the user.
func (t *Tally) Notice(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.notices) < maxNotices && len(line) <= maxNotice {
		t.notices = append(t.notices, printable.Line(line))
		return
	}
	if t.incomplete = true; len(t.notices) < maxNotices {
		t.notices = append(t.notices, printable.Line(line[:maxNotice])+"…")
	}
}

// With returns the report with the tally's lists, in the order of their hosts. A nil tally's are empty.
func (r Report) With(t *Tally) Report {
	t = cmp.Or(t, &Tally{})
	t.mu.Lock()
	defer t.mu.Unlock()
	r.Version, r.Allowed, r.Blocked, r.Notices = formatVersion, []Allowed{}, []Blocked{}, append([]string{}, t.notices...)
	r.Unlisted, r.Incomplete = t.unlistedRows(), r.Incomplete || t.incomplete
	for target, meter := range t.allowed {
		r.Allowed = append(r.Allowed, Allowed{target.Host, target.Port, meter.count, meter.sent.Load(), meter.received.Load()})
	}
	for _, row := range t.blocked {
		r.Blocked = append(r.Blocked, *row)
	}
	slices.SortFunc(r.Allowed, func(a, b Allowed) int {
		return cmp.Or(cmp.Compare(a.Host.String(), b.Host.String()), cmp.Compare(a.Port, b.Port))
	})
	slices.SortFunc(r.Blocked, func(a, b Blocked) int {
		return cmp.Or(cmp.Compare(a.Host.String(), b.Host.String()), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Explanation, b.Explanation))
	})
	return r
}
