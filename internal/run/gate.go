package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commandgate"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

var errRefused = errors.New("the command was not run")

// judge returns the gate's verdict, and the command as an approver is shown it.
func (s *Scope) judge(options Options) (verdict commandgate.Verdict, shown string) {
	gate := commandgate.NewGate(s.Settings)
	gate.RefuseOutside = options.Overlay
	if options.Script != nil {
		return gate.JudgeString(*options.Script), *options.Script
	}
	return gate.JudgeArgs(options.Args), printable.Command(options.Args)
}

// passGate returns an error unless the command may run.
func (r *run) passGate() (commandgate.Verdict, error) {
	verdict, shown := r.judge(r.options)
	switch {
	case verdict.Decision == config.Allow:
		return verdict, nil
	case verdict.Decision != config.Ask:
		return verdict, fmt.Errorf("%w: %s", errRefused, verdict.Reason)
	}
	question := approvals.Question{Kind: approvals.KindCommand, Command: shown, Dangers: verdict.DangerNames(), Detail: verdict.Reason}
	if (verdict.Outside || r.isFullAccess()) && broker.Needed(r.Settings) {
		question.Detail += "; " + unbrokered
	}
	return verdict, r.untilSignal(func(ctx context.Context) error {
		if answer := r.egress.Confirm(ctx, question); !answer.Allows() {
			return fmt.Errorf("%w: %s; %s", errRefused, verdict.Reason, r.whyUnapproved(answer.Reason))
		}
		return nil
	})
}

func (r *run) whyUnapproved(reason policy.Reason) string {
	switch {
	case reason == policy.ReasonDeclined:
		return "the approver declined it"
	case reason == policy.ReasonTimeout:
		return "no approver answered"
	case r.Settings.Approvals.Policy == config.AskNever:
		return `that needs an approver, and the approval policy is "never"`
	default:
		return "that needs an approver: run it from a terminal, give --webhook, or open the page of egressbox serve"
	}
}
