package launch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commandgate"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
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
func (s *Sandbox) passGate(ctx context.Context, command Command) (commandgate.Verdict, error) {
	verdict, shown := Judge(s.Settings, s.options.Overlay, command)
	return verdict, s.enforce(ctx, verdict, shown)
}

func (s *Sandbox) enforce(ctx context.Context, verdict commandgate.Verdict, shown string) error {
	tellServe := func(outcome policy.Verdict) {
		s.serve.Judged(runlink.Command{
			Time: time.Now(), Command: shown, Decision: outcome.Decision, Reason: outcome.Reason, Detail: verdict.Reason,
			Approver: outcome.Approver, Explanation: outcome.Explanation,
		})
	}
	switch {
	case verdict.Decision == config.Allow:
		return nil
	case verdict.Decision != config.Ask:
		tellServe(policy.Block(policy.ReasonDenylist))
		return fmt.Errorf("%w: %s", ErrRefused, verdict.Reason)
	}
	question := approvals.Question{Kind: approvals.KindCommand, Command: shown, Dangers: verdict.DangerNames(), Detail: verdict.Reason}
	if (verdict.Outside || s.IsFullAccess()) && broker.Needed(s.Settings) {
		question.Detail += "; " + unbrokered
	}
	s.serve.AwaitState(ctx)
	answer := egress.Confirm(ctx, s.questions, s.recorder, question)
	tellServe(answer)
	if answer.Approver != "" {
		// The command, and the gate's reason that quotes it, can hold secrets.
		answer.Rule, answer.Source = strings.Join(verdict.Rule, " "), string(verdict.Source)
		s.recorder.RecordCommand(answer, strings.Join(question.Dangers, ", "))
	}
	if !answer.Allows() {
		return fmt.Errorf("%w: %s; %s", ErrRefused, verdict.Reason, s.whyUnapproved(answer))
	}
	return nil
}

func (s *Sandbox) whyUnapproved(answer policy.Verdict) string {
	switch reason := answer.Reason; {
	case answer.Explanation != "":
		return `the approver declined it, and said: "` + answer.Explanation + `"`
	case reason == policy.ReasonDeclined:
		return "the approver declined it"
	case reason == policy.ReasonTimeout:
		return "no approver answered"
	case s.Settings.Approvals.Policy == config.AskNever:
		return `that needs an approver, and the approval policy is "never"`
	case s.options.Flags.SkipUser:
		return "that needs an approver: Config.Approve is not set, or gave no valid answer"
	default:
		return "that needs an approver: run it from a terminal, give --webhook, or open the page of egressbox serve"
	}
}
