// Package approvals asks people and programs about what no rule decides, and
// remembers their answers for as long as one sandbox runs.
//
//	hook, err := approvals.NewWebhook("https://example.com/approve", secret)
//	desk := approvals.NewDesk(approvals.Options{Approvers: []approvals.Approver{hook}})
//	defer desk.Close()
//	allowed := desk.Decide(ctx, target).Allows()
//
// For the whole job of running a command, see [github.com/egressbox/egressbox].
//
// A [Desk] puts each question to every [Approver], and the first answer wins.
// Silence, failure and nonsense allow nothing.
package approvals

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/originctx"
	"github.com/egressbox/egressbox/policy"
)

const (
	defaultTimeout   = time.Minute
	maxOpenQuestions = 32
	maxRemembered    = 4096
	// closeGrace is how long Close waits for approvers to withdraw their questions.
	closeGrace = time.Second
)

// Options set up a [Desk]. Its functions may be nil, and are called from many
// goroutines with no lock held.
type Options struct {
	Sandbox   Sandbox
	Approvers []Approver
	// Reviewer is asked first. The Approvers see what it leaves unanswered.
	Reviewer Approver
	// Timeout is how long a question stays open; a minute if zero.
	Timeout time.Duration
	// Rules returns the verdict of the rules now in force. It serves
	// [Desk.Recheck], and keeps a rule saved a moment ago from being asked about.
	Rules func(policy.Target) policy.Verdict
	// Save stores an allow rule, and returns once it is in force. The desk does
	// not remember a saved answer, so removing the rule revokes it.
	Save func(rule policy.Rule, forProject bool) error
	// SaveDeny is Save for a deny rule, which holds for every project.
	SaveDeny func(rule policy.Rule) error
	// Program finds [Question.Program] as a question opens, from the socket of the first connection to wait.
	// It is called only for connections that come through package proxy.
	Program func(policy.Origin) *policy.Process
	// Notify tells the user, in one printable line, of a failed save or approver.
	Notify func(string)
	// Asked is called as a question opens, and Ended once for each call of Asked.
	Asked func(Question)
	Ended func(Outcome)
}

// A Desk holds the questions and answers of one sandbox. It knows no rules: the
// caller consults those first, and the desk only about what they defer.
//
// With 32 questions open, or 4,096 answers remembered, a new question is refused
// with [policy.ReasonLimit].
type Desk struct {
	options Options
	running sync.WaitGroup

	mu          sync.Mutex
	open        map[string]*pendingQuestion // by rule; a command or an action by its id
	cache       answerCache
	lastFailure string
	closed      bool
}

// NewDesk returns a desk that has asked nothing yet.
func NewDesk(options Options) *Desk {
	if options.Timeout <= 0 {
		options.Timeout = defaultTimeout
	}
	if options.Sandbox.Command == nil {
		options.Sandbox.Command = []string{} // a list in JSON, never null
	}
	cache := answerCache{map[string]cachedAnswer{}, map[policy.Host][]string{}}
	return &Desk{options: options, open: map[string]*pendingQuestion{}, cache: cache}
}

// Check asks nobody. It returns the remembered answer if there is one, Deferred
// if somebody could be asked, and otherwise Blocked.
func (d *Desk) Check(target policy.Target) policy.Verdict {
	if !target.Host.IsValid() {
		return policy.Block(policy.ReasonInvalidHost)
	}
	d.mu.Lock()
	verdict, known := d.cache.get(target)
	closed := d.closed
	d.mu.Unlock()
	switch {
	case known:
		return verdict
	case !closed && d.connected():
		return policy.Verdict{Decision: policy.Deferred, Reason: policy.ReasonNotListed}
	default:
		return unanswered()
	}
}

// Decide returns Allowed or Blocked, after asking if it must. Connections that
// need the same rule share one question, which stays open if ctx ends: a late
// answer still serves the client's next try. A look-up raises no question.
func (d *Desk) Decide(ctx context.Context, target policy.Target) policy.Verdict {
	if verdict := d.Check(target); verdict.Decision != policy.Deferred {
		return verdict
	}
	if target.Port == 0 {
		return unanswered()
	}
	question := Question{Kind: KindNetwork, Host: target.Host, Port: target.Port, Rule: policy.RuleFor(target).String()}
	pending, result := d.join(question, target, originctx.From(ctx))
	if pending != nil {
		defer d.leave(pending)
	}
	return result.wait(ctx)
}

// Confirm asks about one command or action, and fills in the question's ID,
// ExpiresAt and Sandbox. The verdict's reason is [policy.ReasonApproved],
// [policy.ReasonDeclined], [policy.ReasonTimeout], [policy.ReasonLimit], or
// [policy.ReasonNotListed] if nobody was there to answer. Nothing is remembered,
// and the question is withdrawn if ctx ends.
func (d *Desk) Confirm(ctx context.Context, question Question) policy.Verdict {
	if question.Kind != KindCommand && question.Kind != KindAction || !d.connected() {
		return unanswered()
	}
	pending, result := d.join(question, policy.Target{}, originctx.From(ctx))
	verdict := result.wait(ctx)
	if pending != nil {
		d.cancel(pending, verdict)
	}
	return verdict
}

// Recheck releases the waiting connections that [Options.Rules] now decides, and
// withdraws the questions that are left with none. Call it when the rules change.
func (d *Desk) Recheck() {
	for _, pending := range d.pendingQuestions() {
		d.recheck(pending)
	}
}

// Close refuses all that waits, and asks nothing more. It gives the approvers a
// second at most to withdraw their questions.
func (d *Desk) Close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	for _, pending := range d.pendingQuestions() {
		d.cancel(pending, unanswered())
	}
	withdrawn := make(chan struct{})
	go func() {
		d.running.Wait()
		close(withdrawn)
	}()
	select {
	case <-withdrawn:
	case <-time.After(closeGrace):
	}
}

// unanswered is the verdict when nobody is there, or everybody has given up.
func unanswered() policy.Verdict { return policy.Block(policy.ReasonNotListed) }

func (d *Desk) connected() bool {
	reviewer := d.options.Reviewer
	return reviewer != nil && reviewer.Connected() || slices.ContainsFunc(d.options.Approvers, Approver.Connected)
}

func (d *Desk) pendingQuestions() []*pendingQuestion {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.open))
}

// join adds target to the pending question for its rule, which it opens if need be. If
// the result is known at once, none is pending.
func (d *Desk) join(question Question, target policy.Target, from policy.Origin) (*pendingQuestion, *result) {
	question.ID = strings.ToLower(rand.Text()[:16])
	question.Sandbox = d.options.Sandbox
	question.ExpiresAt = time.Now().Add(d.options.Timeout).UTC()
	key := question.ID

	d.mu.Lock()
	defer d.mu.Unlock()
	if question.Kind == KindNetwork {
		key = question.Rule
		if verdict, known := d.cache.get(target); known {
			return nil, resultOf(verdict)
		}
	}
	pending := d.open[key]
	switch {
	case d.closed:
		return nil, resultOf(unanswered())
	case pending != nil:
	case len(d.open) >= maxOpenQuestions,
		question.Kind == KindNetwork && len(d.cache.byRule)+len(d.open) >= maxRemembered:
		return nil, resultOf(policy.Block(policy.ReasonLimit))
	default:
		pending = &pendingQuestion{key: key, question: question, waiting: map[policy.Target]*result{}, ended: make(chan struct{})}
		d.open[key] = pending
		d.running.Go(func() { d.ask(pending, from) })
	}
	if pending.waiting[target] == nil {
		pending.waiting[target] = &result{ready: make(chan struct{})}
	}
	pending.waiters++
	return pending, pending.waiting[target]
}

func (d *Desk) leave(pending *pendingQuestion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	pending.waiters--
}
