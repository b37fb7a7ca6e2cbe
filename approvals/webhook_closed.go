package approvals

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egressbox/egressbox/policy"
)

const (
	// acceptGrace lets a 202 arrive that was on its way as the question closed.
	acceptGrace = 250 * time.Millisecond
	tellTimeout = 10 * time.Second
)

// errNotTold is the one failure that matters after a question has ended.
var errNotTold = errors.New("was not told that a question has closed")

// An ending says why a question is no longer open.
type ending string

const (
	answered   ending = "answered"
	expired    ending = "expired"
	superseded ending = "superseded" // by a rule, or by an answer about the whole host
	cancelled  ending = "cancelled"  // the run or the request has ended
)

// closedQuestion is the data of "approval.closed".
type closedQuestion struct {
	ID       string  `json:"id"`
	Outcome  ending  `json:"outcome"`
	Decision Answer  `json:"decision,omitempty"`
	Reason   string  `json:"reason,omitempty"`
	Approver string  `json:"approver,omitempty"`
	Sandbox  Sandbox `json:"sandbox"`
}

// pendingKey is how the context that a Desk gives its approvers leads to the question's end.
type pendingKey struct{}

// describeEnd is for once ctx has ended.
func describeEnd(ctx context.Context, question Question) closedQuestion {
	closed := closedQuestion{ID: question.ID, Outcome: cancelled, Sandbox: question.Sandbox}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		closed.Outcome = expired
	}
	pending, ok := ctx.Value(pendingKey{}).(*pendingQuestion)
	if !ok {
		return closed
	}
	<-pending.ended // An answer that came in time may still be being saved.
	switch reply := pending.reply; {
	case reply.Answer != "":
		closed.Outcome, closed.Decision, closed.Reason, closed.Approver = answered, reply.Answer, reply.Reason, reply.Approver
	case pending.last != unanswered() && pending.last.Reason != policy.ReasonTimeout:
		closed.Outcome = superseded
	}
	return closed
}

func (w *webhook) tellClosed(ctx context.Context, question Question) error {
	closed := describeEnd(ctx, question)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tellTimeout)
	defer cancel()
	// A receiver drops a message whose id it has seen.
	response, err := post(ctx, w, question.ID+"-closed", "approval.closed", closed)
	if err == nil {
		if response.Body.Close(); response.StatusCode/100 == 2 {
			return nil
		}
		err = fmt.Errorf("it replied with status %d", response.StatusCode)
	}
	return fmt.Errorf("the webhook at %s %w: %w", w.origin, errNotTold, err)
}
