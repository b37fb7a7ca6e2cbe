package approvals

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// A pendingQuestion may end at any time while it has no answer. With
// one it is claimed, and only the call of settle that claimed it can end it.
type pendingQuestion struct {
	key      string
	question Question
	ended    chan struct{}

	// Guarded by Desk.mu.
	reply Reply
	// last is the verdict that ended it.
	last policy.Verdict
	// waiters counts the callers that have not given up. With none, an answer finds the question abandoned.
	waiters   int
	abandoned bool
	// Ports 80 and 443 share a question, but an edit to the rules may decide only one.
	waiting map[policy.Target]*result
}

// isOpen needs Desk.mu.
func (p *pendingQuestion) isOpen() bool { return p.reply.Answer == "" && len(p.waiting) > 0 }

// A result is the verdict that all the connections to one target wait for.
type result struct {
	ready   chan struct{}
	verdict policy.Verdict
}

func resultOf(verdict policy.Verdict) *result {
	known := &result{ready: make(chan struct{}), verdict: verdict}
	close(known.ready)
	return known
}

func (r *result) wait(ctx context.Context) policy.Verdict {
	select {
	case <-r.ready:
		return r.verdict
	case <-ctx.Done():
		return policy.Block(policy.ReasonTimeout)
	}
}

// ask sees a question through from start to end.
func (d *Desk) ask(pending *pendingQuestion, from policy.Origin) {
	if !d.recheck(pending) {
		return
	}
	if d.options.Program != nil && from.Client.IsValid() {
		program := d.options.Program(from)
		d.mu.Lock()
		pending.question.Program = program
		d.mu.Unlock()
	}
	began := time.Now()
	ctx, withdraw := context.WithDeadline(context.WithValue(context.Background(), pendingKey{}, pending), pending.question.ExpiresAt)
	defer withdraw()
	if d.options.Asked != nil {
		d.options.Asked(pending.question)
	}
	if d.options.Reviewer != nil {
		d.present(ctx, pending, []Approver{d.options.Reviewer})
	}
	d.present(ctx, pending, d.options.Approvers)
	if ctx.Err() != nil {
		d.cancel(pending, policy.Block(policy.ReasonTimeout))
	} else {
		d.cancel(pending, unanswered())
	}
	<-pending.ended
	withdraw()
	if d.options.Ended != nil {
		d.options.Ended(Outcome{
			Question: pending.question, Answer: pending.reply.Answer, Reason: pending.reply.Reason, Approver: pending.reply.Approver,
			Waited: time.Since(began), Abandoned: pending.abandoned,
		})
	}
}

// present shows the question to all of approvers. It returns when the question
// ends or expires, or when none of those still showing it is connected.
func (d *Desk) present(ctx context.Context, pending *pendingQuestion, approvers []Approver) {
	d.mu.Lock()
	open := pending.isOpen()
	d.mu.Unlock()
	if !open || ctx.Err() != nil {
		return
	}
	showing := slices.Clone(approvers)
	gaveUp := make(chan int, len(approvers))
	for i, approver := range approvers {
		d.running.Go(func() {
			err := ask(ctx, approver, pending.question, func(reply Reply) error { return d.settle(pending, reply.tidy()) })
			if errors.Is(err, errNotTold) || err != nil && ctx.Err() == nil && !errors.Is(err, ErrSettled) && !errors.Is(err, ErrNotSaved) {
				d.reportFailure(err)
			}
			gaveUp <- i
		})
	}
	for slices.ContainsFunc(showing, func(a Approver) bool { return a != nil && a.Connected() }) {
		select {
		case i := <-gaveUp:
			showing[i] = nil
		case <-pending.ended:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (d *Desk) settle(pending *pendingQuestion, reply Reply) error {
	question, answer := pending.question, reply.Answer
	if !question.Accepts(answer) {
		return ErrBadAnswer
	}
	d.mu.Lock()
	if !pending.isOpen() {
		d.mu.Unlock()
		return ErrSettled
	}
	pending.reply, pending.abandoned = reply, pending.waiters == 0
	d.mu.Unlock()

	rule := policy.RuleFor(policy.Target{Host: question.Host, Port: question.Port})
	var saveErr error
	if answer == Save || answer == SaveProject || answer == SaveDeny {
		saveErr = d.save(rule, answer)
	}
	verdict := policy.Verdict{Decision: policy.Allowed, Reason: policy.ReasonApproved}
	if answer == Deny || answer == SaveDeny {
		verdict = policy.Block(policy.ReasonDeclined)
	}
	verdict.Approver, verdict.Explanation = reply.Approver, reply.Reason
	lasting := question.Kind == KindNetwork && answer != Once
	if lasting {
		verdict.Rule = question.Rule
	}

	d.mu.Lock()
	if lasting && (answer == Run || answer == Deny || saveErr != nil) {
		d.cache.put(question, verdict)
		// An answer about a whole host also settles the questions about its ports.
		for _, other := range d.open {
			if other.isOpen() && rule.Matches(policy.Target{Host: other.question.Host, Port: other.question.Port}) {
				d.releaseAll(other, verdict)
			}
		}
	}
	d.releaseAll(pending, verdict)
	d.mu.Unlock()
	d.Recheck()
	return saveErr
}

func (d *Desk) save(rule policy.Rule, answer Answer) error {
	effect, err := "allowed", errors.New("there is no settings file to save it in")
	if answer == SaveDeny {
		if effect = "denied"; d.options.SaveDeny != nil {
			err = d.options.SaveDeny(rule)
		}
	} else if d.options.Save != nil {
		err = d.options.Save(rule, answer == SaveProject)
	}
	if err == nil {
		return nil
	}
	d.notify(fmt.Sprintf("%s is %s for this run, but was not saved: %v", rule, effect, err))
	return fmt.Errorf("%w: %w", ErrNotSaved, err)
}

// recheck releases what the rules now decide, and reports whether the question is still open.
func (d *Desk) recheck(pending *pendingQuestion) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.options.Rules == nil || pending.question.Kind != KindNetwork {
		return pending.isOpen()
	}
	for _, target := range slices.Collect(maps.Keys(pending.waiting)) {
		d.mu.Unlock()
		verdict := d.options.Rules(target)
		d.mu.Lock()
		if pending.isOpen() && (verdict.Decision == policy.Allowed || verdict.Decision == policy.Blocked) {
			d.release(pending, target, verdict)
		}
	}
	return pending.isOpen()
}

// cancel ends a question that has no answer.
func (d *Desk) cancel(pending *pendingQuestion, verdict policy.Verdict) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if pending.isOpen() {
		d.releaseAll(pending, verdict)
	}
}

// releaseAll needs d.mu.
func (d *Desk) releaseAll(pending *pendingQuestion, verdict policy.Verdict) {
	for target := range pending.waiting {
		d.release(pending, target, verdict)
	}
}

// release needs d.mu. The last target to go ends the question.
func (d *Desk) release(pending *pendingQuestion, target policy.Target, verdict policy.Verdict) {
	result := pending.waiting[target]
	if result == nil {
		return
	}
	result.verdict, pending.last = verdict, verdict
	close(result.ready)
	delete(pending.waiting, target)
	if len(pending.waiting) == 0 {
		delete(d.open, pending.key)
		close(pending.ended)
	}
}

// reportFailure drops repeats: a broken approver fails the same way for every question.
func (d *Desk) reportFailure(err error) {
	d.mu.Lock()
	repeated := d.lastFailure == err.Error()
	d.lastFailure = err.Error()
	d.mu.Unlock()
	if !repeated {
		d.notify(err.Error())
	}
}

func (d *Desk) notify(line string) {
	if d.options.Notify != nil {
		d.options.Notify(printable.Line(line))
	}
}
