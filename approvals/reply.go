package approvals

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
)

const (
	// maxReplyBytes bounds what a webhook or a reviewer may say.
	maxReplyBytes = 64 << 10
	// These count characters. A reason must fit in a status line, beside a host's name.
	maxReasonLength   = 300
	maxApproverLength = 100
)

// A Reply is an answer, with who gave it and why. A [Desk] puts each text on one
// printable line, and cuts a reason after 300 characters and an approver after 100.
type Reply struct {
	Answer Answer `json:"decision"`
	// Reason is logged. With a denial, the sandbox is told it.
	Reason string `json:"reason,omitempty"`
	// Approver is logged, as [policy.Verdict.Approver].
	Approver string `json:"approver,omitempty"`
}

// Via puts the way that r came before any name in it, so that no sender can pass for another way.
func (r Reply) Via(way string) Reply {
	r.Approver = strings.TrimSuffix(way+":"+strings.TrimSpace(r.Approver), ":")
	return r
}

func (r Reply) tidy() Reply {
	return Reply{Answer: r.Answer, Reason: oneLine(r.Reason, maxReasonLength), Approver: oneLine(r.Approver, maxApproverLength)}
}

func oneLine(text string, most int) string {
	line := []rune(printable.Line(strings.Join(strings.Fields(text), " ")))
	if len(line) > most {
		return string(line[:most-len("...")]) + "..."
	}
	return string(line)
}

// A Replier is an [Approver] that can say who answered, and why. A [Desk] calls Ask
// in place of Present. The answers of any other Approver are logged as from "go".
type Replier interface {
	Approver
	// Ask is Present, with a whole reply.
	Ask(ctx context.Context, question Question, settle func(Reply) error) error
}

// Reply settles with the answer alone. With it, a [Replier]'s Present is one call of Ask.
func (s Settle) Reply(reply Reply) error { return s(reply.Answer) }

func ask(ctx context.Context, approver Approver, question Question, settle func(Reply) error) error {
	if replier, ok := approver.(Replier); ok {
		return replier.Ask(ctx, question, settle)
	}
	return approver.Present(ctx, question, func(answer Answer) error { return settle(Reply{Answer: answer, Approver: "go"}) })
}

// decodeReply reads {"decision": "run"}, beside which other keys may stand. So a
// reason or an approver that is not a string is left out, and spoils nothing.
func decodeReply(body []byte) (Reply, error) {
	var reply Reply
	err := json.Unmarshal(body, &reply)
	if _, onlyMistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !onlyMistyped || reply.Answer == "" {
		return Reply{}, errors.New(`its reply is not JSON of the form {"decision": "once"}`)
	}
	return reply, nil
}

// deliver settles a question, and names the right answers if it was given a wrong one.
func deliver(question Question, reply Reply, settle func(Reply) error) error {
	if question.Accepts(reply.Answer) {
		return settle(reply)
	}
	choices := "once or deny"
	if question.Kind == KindNetwork {
		choices = "once, run, save, save-project, deny or save-deny"
	}
	return fmt.Errorf("it said %.40q, but this question takes %s", reply.Answer, choices)
}
