package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commands"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/view/access"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

var errRefused = errors.New("the command was not run")

const unbrokered = "credentials, actions and network.requests do not apply outside the sandbox: the command can read the real secrets, and push unjudged"

// judge returns the gate's verdict, and the command as an approver is shown it.
func (s *Scope) judge(options Options) (verdict commands.Verdict, shown string) {
	gate := commands.NewGate(s.Settings)
	gate.RefuseOutside = options.Overlay
	if options.Script != nil {
		return gate.JudgeString(*options.Script), *options.Script
	}
	return gate.JudgeArgs(options.Args), printable.Command(options.Args)
}

// passGate returns an error unless the command may run.
func (r *run) passGate() (commands.Verdict, error) {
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

func (r *run) hostPath() commands.HostPath {
	// The project holds a stranger's files even if no sandbox has yet been able to write it.
	return commands.HostPath{PATH: os.Getenv("PATH"), Writable: func(path string) bool {
		return r.Project.Root != "" && access.Within(path, r.Project.Root) || r.sandboxCanWrite(path)
	}}
}

// shell returns the program that runs a string. The gate reads strings as bash does.
func (r *run) shell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	if bash, err := r.hostPath().Find("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}

// runOutside runs a trusted tool, or an approved chain that holds one, with no sandbox.
func (r *run) runOutside(verdict commands.Verdict) (int, error) {
	command, path := r.command, r.hostPath()
	for _, tool := range verdict.Tools {
		program, err := path.Find(tool)
		if err != nil {
			return 0, fmt.Errorf("%w: %w", errRefused, err)
		}
		if len(verdict.Words) > 0 {
			command = append([]string{program}, verdict.Words[1:]...)
		}
	}
	r.notices.detail("sandbox switched off for this command: " + verdict.Reason)
	// A shell reads the files that these two name, which may lie in the project.
	env := withoutVariable(withoutVariable(r.hostEnvironment(), "BASH_ENV"), "ENV")
	return r.runUnconfined(command, setVariable(env, "PATH", path.Clean(verdict.Tools)))
}

func (r *run) runUnconfined(command, env []string) (int, error) {
	switch {
	case !broker.Needed(r.Settings):
	case r.isFullAccess():
		r.notices.warn(unbrokered)
	default:
		r.notices.detail(unbrokered) // the user's rule asks for a silent run, or the question has said so
	}
	options := r.streams()
	options.Backend, options.NoProxy = sandbox.App, true
	box, err := r.launch(sandbox.Plan{Command: command, Dir: r.Project.Dir, Env: env}, options)
	if err != nil {
		return 0, err
	}
	return r.supervise(box), nil
}

// hostEnvironment is for a command that nothing confines, and so nothing is hidden from.
func (r *run) hostEnvironment() []string {
	env := withoutVariable(os.Environ(), egress.WebhookSecretVariable)
	for name, value := range r.Settings.Environment.Set {
		env = setVariable(env, name, value)
	}
	return setVariable(setVariable(env, "PWD", r.Project.Dir), runVariable, r.id)
}

func withoutVariable(env []string, name string) []string {
	return slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func setVariable(env []string, name, value string) []string {
	return append(withoutVariable(env, name), name+"="+value)
}
