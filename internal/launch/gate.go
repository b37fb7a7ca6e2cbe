package launch

import (
	"context"
	"errors"
	"fmt"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commandgate"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// ErrRefused is wrapped by the error for a command that the gate does not let run.
var ErrRefused = errors.New("the command was not run")

// Judge returns the gate's verdict, and the command as an approver is shown it.
func Judge(settings *config.Settings, overlay Overlay, command Command) (verdict commandgate.Verdict, shown string) {
	gate := commandgate.NewGate(settings)
	gate.RefuseOutside = overlay != NoOverlay
	if command.Script != nil {
		return gate.JudgeString(*command.Script), *command.Script
	}
	return gate.JudgeArgs(command.Args), printable.Command(command.Args)
}

// passGate returns an error unless the command may run.
func (p *Process) passGate(ctx context.Context) (commandgate.Verdict, error) {
	verdict, shown := Judge(p.Settings, p.options.Overlay, p.command)
	switch {
	case verdict.Decision == config.Allow:
		return verdict, nil
	case verdict.Decision != config.Ask:
		return verdict, fmt.Errorf("%w: %s", ErrRefused, verdict.Reason)
	}
	question := approvals.Question{Kind: approvals.KindCommand, Command: shown, Dangers: verdict.DangerNames(), Detail: verdict.Reason}
	if (verdict.Outside || p.IsFullAccess()) && broker.Needed(p.Settings) {
		question.Detail += "; " + unbrokered
	}
	p.serve.AwaitState(ctx)
	if answer := egress.Confirm(ctx, p.questions, p.recorder, question); !answer.Allows() {
		return verdict, fmt.Errorf("%w: %s; %s", ErrRefused, verdict.Reason, p.whyUnapproved(answer.Reason))
	}
	return verdict, nil
}

func (p *Process) whyUnapproved(reason policy.Reason) string {
	switch {
	case reason == policy.ReasonDeclined:
		return "the approver declined it"
	case reason == policy.ReasonTimeout:
		return "no approver answered"
	case p.Settings.Approvals.Policy == config.AskNever:
		return `that needs an approver, and the approval policy is "never"`
	case p.options.Flags.SkipUser:
		return "that needs an approver: Config.Approve is not set, or gave no valid answer"
	default:
		return "that needs an approver: run it from a terminal, give --webhook, or open the page of egressbox serve"
	}
}
