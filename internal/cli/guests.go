package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/policy"
)

// guests are the callers that an owner is serving. Together they are one approver.
type guests struct {
	mu      sync.Mutex
	present map[*guest]bool
	// changed is closed, and replaced, when one comes, goes, or starts or stops answering.
	changed chan struct{}
	// keeper, if set, holds the notices that come while nobody is there.
	keeper *live.Entry
	// onIdle, if set, hears when the first has come, and when the last has gone.
	onIdle func(isIdle bool)
}

// A guest is one exec or stop, as the owner sees it.
type guest struct {
	audience
	conn      *live.Conn
	request   live.Exec
	staysOn   bool // to the very end, as stop does
	isLeaving bool // so that it hears no more notices; guarded by guests.mu
	connected atomic.Bool
	questions sync.Map // the func(approvals.Reply) error that settles each, by id
}

func newGuest(conn *live.Conn, request live.Exec) *guest {
	g := &guest{conn: conn, request: request}
	// If the caller has gone, its reader ends the call.
	g.notices = newNotices(func(line string) { _ = conn.Send(live.Message{Line: line}) }, Reporting{Quiet: request.Quiet, Verbose: request.Verbose})
	if g.notices.remedy = execRemedy; request.Events {
		g.notices.queue.Dropped = func(count int) { _ = conn.Send(live.Message{Dropped: count}) }
	}
	if g.feed = g; request.Report {
		g.tally = &report.Tally{}
	}
	g.connected.Store(request.Connected)
	return g
}

// send never waits for the caller.
func (g *guest) send(priority queue.Priority, message live.Message) {
	g.notices.queue.Add(priority, func() { _ = g.conn.Send(message) })
}

// sendLast has room where notices have none.
func (g *guest) sendLast(done live.Done) { g.send(2*queue.Notice, live.Message{Done: &done}) }

func (g *guest) Decision(event policy.Event) {
	if g.request.Events {
		g.send(events.PriorityOf(event), live.Message{Event: live.Encode(event)})
	}
}

func (g *guest) Notice(line string) {
	if g.request.Events {
		g.send(queue.Notice, live.Message{Notice: line})
	}
}

func (g *guest) show(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) {
	g.questions.Store(question.ID, settle)
	g.send(queue.Notice, live.Message{Question: live.Encode(question)})
	context.AfterFunc(ctx, func() {
		g.questions.Delete(question.ID)
		g.send(queue.Notice, live.Message{Closed: question.ID})
	})
}

func (g *guest) answer(given live.Answer) {
	err := approvals.ErrSettled
	if settle, isOpen := g.questions.Load(given.ID); isOpen {
		err = settle.(func(approvals.Reply) error)(approvals.Reply{Answer: approvals.Answer(given.Decision), Reason: given.Reason, Approver: given.Approver})
	}
	given.Error = textOf(err)
	g.send(2*queue.Notice, live.Message{Settled: &given})
}

// change runs an edit of the set, and wakes whoever waits on it.
func (gs *guests) change(edit func()) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.present == nil {
		gs.present = map[*guest]bool{}
	}
	if edit(); gs.onIdle != nil {
		gs.onIdle(len(gs.present) == 0)
	}
	if gs.changed != nil {
		close(gs.changed)
		gs.changed = nil
	}
}

func (gs *guests) add(g *guest) {
	gs.change(func() {
		if gs.present[g] = true; gs.keeper != nil {
			for _, line := range gs.keeper.Take() {
				g.tell(launch.Warning, line)
			}
		}
	})
}

func (gs *guests) remove(g *guest) { gs.change(func() { delete(gs.present, g) }) }

func (gs *guests) snapshot() ([]*guest, <-chan struct{}) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.changed == nil {
		gs.changed = make(chan struct{})
	}
	return slices.Collect(maps.Keys(gs.present)), gs.changed
}

// tell passes on a notice about the whole sandbox.
func (gs *guests) tell(level launch.Level, line string) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	isHeard := false
	for g := range gs.present {
		if !g.isLeaving {
			isHeard = true
			g.tell(level, line)
		}
	}
	if !isHeard && gs.keeper != nil && level != launch.Detail {
		gs.keeper.Hold(line)
	}
}

func isAnswering(g *guest) bool { return g.connected.Load() }

func (gs *guests) Connected() bool {
	present, _ := gs.snapshot()
	return slices.ContainsFunc(present, isAnswering)
}

func (gs *guests) Present(ctx context.Context, question approvals.Question, settle approvals.Settle) error {
	return gs.Ask(ctx, question, settle.Reply)
}

// Ask shows the question to those who come later too. It gives up when the last who could answer has gone.
func (gs *guests) Ask(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) error {
	shown, hadAnswerer := map[*guest]bool{}, false
	for {
		present, changed := gs.snapshot()
		for _, g := range present {
			if g.request.Approves && !shown[g] {
				shown[g] = true
				g.show(ctx, question, settle)
			}
		}
		hasAnswerer := slices.ContainsFunc(present, isAnswering)
		if hadAnswerer && !hasAnswerer {
			return nil
		}
		hadAnswerer = hasAnswerer
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

// dismiss is for a sandbox that has ended. It lets each exec hear of that, unlists the sandbox, and then answers each stop.
func (gs *guests) dismiss(unlist func()) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	present, changed := gs.snapshot()
	for ctx.Err() == nil && slices.ContainsFunc(present, func(g *guest) bool { return !g.staysOn }) {
		select {
		case <-ctx.Done():
		case <-changed:
		}
		present, changed = gs.snapshot()
	}
	unlist()
	present, _ = gs.snapshot()
	for _, g := range present {
		if g.staysOn {
			g.sendLast(live.Done{})
		}
		g.notices.queue.Flush(ctx, patience)
	}
}

var errIdle = errors.New("the sandbox was idle")

// endWhenIdle counts from now, and from the end of each command.
func (gs *guests) endWhenIdle(limit time.Duration, end func(cause error)) {
	timer := time.AfterFunc(limit, func() { end(fmt.Errorf("%w for %v", errIdle, limit)) })
	gs.change(func() {
		gs.onIdle = func(isIdle bool) {
			if timer.Stop(); isIdle {
				timer.Reset(limit)
			}
		}
	})
}
