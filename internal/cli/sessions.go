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

// sessions are the callers that an owner is serving. Together they are one approver.
type sessions struct {
	mu      sync.Mutex
	present map[*session]bool
	// changed is closed, and replaced, when one comes, goes, or starts or stops answering.
	changed chan struct{}
	// keeper, if set, holds the notices that come while nobody is there.
	keeper *live.Entry
	// onIdle, if set, hears when the first has come, and when the last has gone.
	onIdle func(isIdle bool)
}

// A session is one exec or stop, as the owner sees it.
type session struct {
	audience
	conn      *live.Conn
	request   live.Exec
	staysOn   bool // to the very end, as stop does
	isLeaving bool // so that it hears no more notices; guarded by sessions.mu
	connected atomic.Bool
	questions sync.Map // the func(approvals.Reply) error that settles each, by id
}

func newSession(conn *live.Conn, request live.Exec) *session {
	s := &session{conn: conn, request: request}
	// If the caller has gone, its reader ends the call.
	s.notices = newNotices(func(line string) { _ = conn.Send(live.Message{Line: line}) }, Reporting{Quiet: request.Quiet, Verbose: request.Verbose})
	if s.notices.remedy = execRemedy; request.Events {
		s.notices.queue.Dropped = func(count int) { _ = conn.Send(live.Message{Dropped: count}) }
	}
	if s.feed = s; request.Report {
		s.tally = &report.Tally{}
	}
	s.connected.Store(request.Connected)
	return s
}

// send never waits for the caller.
func (s *session) send(priority queue.Priority, message live.Message) {
	s.notices.queue.Add(priority, func() { _ = s.conn.Send(message) })
}

// sendLast has room where notices have none.
func (s *session) sendLast(done live.Done) { s.send(2*queue.Notice, live.Message{Done: &done}) }

func (s *session) Decision(event policy.Event) {
	if s.request.Events {
		s.send(events.PriorityOf(event), live.Message{Event: live.Encode(event)})
	}
}

func (s *session) Notice(line string) {
	if s.request.Events {
		s.send(queue.Notice, live.Message{Notice: line})
	}
}

func (s *session) show(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) {
	s.questions.Store(question.ID, settle)
	s.send(queue.Notice, live.Message{Question: live.Encode(question)})
	context.AfterFunc(ctx, func() {
		s.questions.Delete(question.ID)
		s.send(queue.Notice, live.Message{Closed: question.ID})
	})
}

func (s *session) answer(given live.Answer) {
	err := approvals.ErrSettled
	if settle, isOpen := s.questions.Load(given.ID); isOpen {
		err = settle.(func(approvals.Reply) error)(approvals.Reply{Answer: approvals.Answer(given.Decision), Reason: given.Reason, Approver: given.Approver})
	}
	given.Error = textOf(err)
	s.send(2*queue.Notice, live.Message{Settled: &given})
}

// change runs an edit of the set, and wakes whoever waits on it.
func (ss *sessions) change(edit func()) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.present == nil {
		ss.present = map[*session]bool{}
	}
	if edit(); ss.onIdle != nil {
		ss.onIdle(len(ss.present) == 0)
	}
	if ss.changed != nil {
		close(ss.changed)
		ss.changed = nil
	}
}

func (ss *sessions) add(s *session) {
	ss.change(func() {
		if ss.present[s] = true; ss.keeper != nil {
			for _, line := range ss.keeper.Take() {
				s.tell(launch.Warning, line)
			}
		}
	})
}

func (ss *sessions) remove(s *session) { ss.change(func() { delete(ss.present, s) }) }

func (ss *sessions) snapshot() ([]*session, <-chan struct{}) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.changed == nil {
		ss.changed = make(chan struct{})
	}
	return slices.Collect(maps.Keys(ss.present)), ss.changed
}

// tell passes on a notice about the whole sandbox.
func (ss *sessions) tell(level launch.Level, line string) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	isHeard := false
	for s := range ss.present {
		if !s.isLeaving {
			isHeard = true
			s.tell(level, line)
		}
	}
	if !isHeard && ss.keeper != nil && level != launch.Detail {
		ss.keeper.Hold(line)
	}
}

func isAnswering(s *session) bool { return s.connected.Load() }

func (ss *sessions) Connected() bool {
	present, _ := ss.snapshot()
	return slices.ContainsFunc(present, isAnswering)
}

func (ss *sessions) Present(ctx context.Context, question approvals.Question, settle approvals.Settle) error {
	return ss.Ask(ctx, question, settle.Reply)
}

// Ask shows the question to those who come later too. It gives up when the last who could answer has gone.
func (ss *sessions) Ask(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) error {
	shown, hadAnswerer := map[*session]bool{}, false
	for {
		present, changed := ss.snapshot()
		for _, s := range present {
			if s.request.Approves && !shown[s] {
				shown[s] = true
				s.show(ctx, question, settle)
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
func (ss *sessions) dismiss(unlist func()) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	present, changed := ss.snapshot()
	for ctx.Err() == nil && slices.ContainsFunc(present, func(s *session) bool { return !s.staysOn }) {
		select {
		case <-ctx.Done():
		case <-changed:
		}
		present, changed = ss.snapshot()
	}
	unlist()
	present, _ = ss.snapshot()
	for _, s := range present {
		if s.staysOn {
			s.sendLast(live.Done{})
		}
		s.notices.queue.Flush(ctx, flushTimeout)
	}
}

var errIdle = errors.New("the sandbox was idle")

// endWhenIdle counts from now, and from the end of each command.
func (ss *sessions) endWhenIdle(limit time.Duration, end func(cause error)) {
	timer := time.AfterFunc(limit, func() { end(fmt.Errorf("%w for %v", errIdle, limit)) })
	ss.change(func() {
		ss.onIdle = func(isIdle bool) {
			if timer.Stop(); isIdle {
				timer.Reset(limit)
			}
		}
	})
}
