package runlink

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/policy"
)

// What a run holds for a serve that does not read. Past it, things are dropped and counted.
const (
	maxQueuedDecisions = 8192 // distinct ones; the upper half is kept for blocks
	maxQueuedDials     = 4096
	maxQueuedOutcomes  = 1024
	maxQueuedCommands  = 256
	maxCommandShown    = 4096 // bytes of a command line that nobody is asked about
)

const (
	batchDelay     = 25 * time.Millisecond
	redialInterval = time.Second
	closeGrace     = 250 * time.Millisecond // a run's wait for a stalled serve, after which it goes on without
	settleGrace    = 2 * time.Second
)

// Grain is the step of the times at which a serve can be said to start. It counts earlier blocks
// from the log, so a run that is not linked folds none together across such a time.
const Grain = time.Millisecond

// A Client is a run's end of the link. It is an [approvals.Approver] and a
// proxy's meter. Its methods are safe for concurrent use, and only AwaitState,
// Present, Ask and Close ever wait.
type Client struct {
	connect func() (duplexConn, error)
	askHub  func() bool // answers Connected, if the hub is in this process
	hello   hello

	urgent  chan struct{} // there is something to send at once
	routine chan struct{} // there is something to send with the next batch
	redial  chan struct{}
	closing chan struct{}
	abort   func() // ends any exchange with serve
	done    chan struct{}

	stateKnown     chan struct{}
	markStateKnown func()

	mu          sync.Mutex // never held across I/O
	batch       batch
	connections int
	questions   map[string]*openQuestion
	results     []*result
	presence    presence
	linked      bool
	closed      bool
	settling    sync.WaitGroup // added to only while not closed

	sources        map[*answerSource]bool
	answersChanged bool // perhaps, since serve last heard them
}

// A batch is what has happened since the last one was sent.
type batch struct {
	decisions []Decision
	index     map[policy.Event]int // by event without its time and process
	outcomes  []Outcome
	commands  []Command
	usage     usage
	metered   bool
}

type openQuestion struct {
	encoded json.RawMessage
	settle  func(approvals.Reply) error
}

// Join returns at once, and keeps the run linked to serve whenever there is one.
func Join(stateDir string, sandbox approvals.Sandbox) *Client {
	return join(stateDir, sandbox, os.Geteuid())
}

func join(stateDir string, sandbox approvals.Sandbox, uid int) *Client {
	return newClient(sandbox, func() (duplexConn, error) { return dial(stateDir, uid) }, nil)
}

func newClient(sandbox approvals.Sandbox, connect func() (duplexConn, error), askHub func() bool) *Client {
	ctx, abort := context.WithCancel(context.Background())
	c := &Client{
		connect:    connect,
		askHub:     askHub,
		stateKnown: make(chan struct{}),
		hello:      hello{Version: formatVersion, Sandbox: truncateCommand(sandbox), StartedAt: time.Now()},
		urgent:     make(chan struct{}, 1),
		routine:    make(chan struct{}, 1),
		redial:     make(chan struct{}, 1),
		closing:    make(chan struct{}),
		abort:      abort,
		done:       make(chan struct{}),
		questions:  map[string]*openQuestion{},
		sources:    map[*answerSource]bool{},
	}
	c.markStateKnown = sync.OnceFunc(func() { close(c.stateKnown) })
	if askHub != nil {
		c.markStateKnown()
	}
	go c.stayLinked(ctx)
	return c
}

// truncateCommand cuts a long command line, which only tells a person who is asking.
func truncateCommand(sandbox approvals.Sandbox) approvals.Sandbox {
	words, room := []string{}, maxCommandShown
	for _, word := range sandbox.Command {
		if len(word) >= room {
			words = append(words, word[:room]+"…")
			break
		}
		words, room = append(words, word), room-len(word)-1
	}
	sandbox.Command = words
	return sandbox
}

// Record passes on a decision.
func (c *Client) Record(event policy.Event) {
	key := event
	key.Time, key.Process = time.Time{}, nil
	room := maxQueuedDecisions
	if event.Decision != policy.Blocked {
		room /= 2
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer wake(c.routine)
	if !c.linked && (event.Decision == policy.Blocked || event.IsUnlisted()) {
		key.Time = event.Time.Truncate(Grain)
	}
	b := &c.batch
	if i, repeated := b.index[key]; repeated {
		b.decisions[i].Count++
		b.decisions[i].Time = event.Time
		return
	}
	if len(b.decisions) >= room {
		b.usage.Dropped++
		b.metered = true
		return
	}
	if b.index == nil {
		b.index = map[policy.Event]int{}
	}
	b.index[key] = len(b.decisions)
	b.decisions = append(b.decisions, Decision{Event: event, Count: 1})
}

// Judged passes on what became of a command.
func (c *Client) Judged(command Command) {
	if len(command.Command) > maxCommandShown {
		command.Command = command.Command[:maxCommandShown] + "…"
	}
	c.meter(func(u *usage) {
		if len(c.batch.commands) < maxQueuedCommands {
			c.batch.commands = append(c.batch.commands, command)
		} else {
			u.Dropped++
		}
	})
}

// Connections changes the number of the run's open connections.
func (c *Client) Connections(delta int) {
	c.meter(func(*usage) { c.connections += delta })
}

// Transferred counts bytes from and to the sandbox.
func (c *Client) Transferred(sent, received int64) {
	c.meter(func(u *usage) { u.Sent, u.Received = u.Sent+sent, u.Received+received })
}

// Dialed records how long it took to connect to a host.
func (c *Client) Dialed(took time.Duration) {
	c.meter(func(u *usage) {
		if len(u.Dials) < maxQueuedDials {
			u.Dials = append(u.Dials, took)
		} else {
			u.Dropped++
		}
	})
}

// Dropped counts events that were lost elsewhere, such as in the audit log.
func (c *Client) Dropped(count int) {
	c.meter(func(u *usage) { u.Dropped += count })
}

func (c *Client) meter(change func(*usage)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.batch.usage)
	c.batch.metered = true
	wake(c.routine)
}

// Settled passes on how a question ended, whoever answered it.
func (c *Client) Settled(outcome approvals.Outcome) {
	c.meter(func(u *usage) {
		c.answersChanged = true
		if len(c.batch.outcomes) >= maxQueuedOutcomes {
			u.Dropped++
			return
		}
		c.batch.outcomes = append(c.batch.outcomes, Outcome{
			ID: outcome.Question.ID, Kind: outcome.Question.Kind, Answer: outcome.Answer, Reason: outcome.Reason, Approver: outcome.Approver,
			Waited: outcome.Waited, Abandoned: outcome.Abandoned,
		})
	})
}

// Present is Ask for a bare answer.
func (c *Client) Present(ctx context.Context, question approvals.Question, settle approvals.Settle) error {
	return c.Ask(ctx, question, settle.Reply)
}

// Ask lists the question in serve until ctx ends, even in one that starts later.
// If serve turns out to have stalled, it returns early so that nobody waits on serve alone.
func (c *Client) Ask(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) error {
	question.Sandbox = truncateCommand(question.Sandbox)
	encoded, err := json.Marshal(question)
	if err != nil {
		return err
	}
	// Nobody may approve what they were shown only a part of.
	if len(encoded) > maxMessageSize-len(`{"question":}`+"\n") {
		return errors.New("the question is over 1 MiB, which is too long for serve to show")
	}
	c.mu.Lock()
	c.questions[question.ID] = &openQuestion{encoded: encoded, settle: settle}
	c.probe()
	c.mu.Unlock()
	wake(c.redial)
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.questions, question.ID)
		wake(c.urgent)
	})
	for replyDue, stalled := time.After(probeTimeout), false; !stalled; {
		select {
		case <-replyDue:
			c.mu.Lock()
			stalled = c.presence.stalled()
			c.mu.Unlock()
		case <-ctx.Done():
			return nil
		case <-c.done:
			return nil
		}
	}
	return nil
}

// Close returns once serve has counted all that the run told it, or has kept it
// waiting for a quarter of a second. A slower serve finds the rest in its socket.
func (c *Client) Close() {
	c.mu.Lock()
	again := c.closed
	c.closed = true
	c.mu.Unlock()
	if !again {
		// The command may end the moment it is answered, and whoever answered awaits the result.
		settled := make(chan struct{})
		go func() { c.settling.Wait(); close(settled) }()
		select {
		case <-settled:
		case <-time.After(settleGrace):
		}
		close(c.closing)
		defer c.abort()
	}
	<-c.done
}

// wake wakes whoever waits on a channel with room for one.
func wake(wakeUps chan<- struct{}) {
	select {
	case wakeUps <- struct{}{}:
	default:
	}
}
