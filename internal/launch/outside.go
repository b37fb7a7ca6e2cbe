package launch

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commandgate"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/sandbox"
)

const unbrokered = "credentials, actions and network.requests do not apply outside the sandbox: the command can read the real secrets, and push unjudged"

func (s *Sandbox) host(added []string) hosttrust.Host {
	env := envlist.Merge(s.Request.Env, envlist.FromMap(s.Settings.Environment.Set))
	return hosttrust.Host{Environ: envlist.Merge(env, added), Writable: s.trust.CouldWrite}
}

// shell returns the program that runs a string. The gate reads strings as bash does.
func (s *Sandbox) shell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	if bash, err := s.host(nil).Find("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}

// startOutside starts a trusted tool, or an approved chain that holds one, with no sandbox.
func (p *Process) startOutside(verdict commandgate.Verdict) error {
	s := p.sandbox
	host := s.host(p.Env)
	// The settings' own PATH is meant for the inside.
	host.Environ = envlist.With(host.Environ, "PATH", envlist.Get(s.Request.Env, "PATH"))
	tools := verdict.Tools
	if len(verdict.Words) == 0 {
		tools = append(slices.Clip(tools), p.Args[0])
	}
	for _, tool := range tools {
		program, err := host.Find(tool)
		if err != nil {
			return fmt.Errorf("%w: %q cannot run outside the sandbox: %w", ErrRefused, tool, err)
		}
		if len(verdict.Words) > 0 {
			p.Args = append([]string{program}, verdict.Words[1:]...)
		}
	}
	p.notify(Detail, "sandbox switched off for this command: "+verdict.Reason)
	if broker.Needed(s.Settings) {
		p.notify(Detail, unbrokered) // the user's rule asks for a silent run, or the question has said so
	}
	env, leftOut := host.Variables(p.dir(s.Project.Dir), verdict.Tools...)
	// PATH leads into the project so often that it is no news.
	if leftOut = slices.DeleteFunc(leftOut, func(name string) bool { return name == "PATH" }); len(leftOut) > 0 {
		p.notify(Warning, "this command runs outside the sandbox, so "+hosttrust.DescribeLeftOut(leftOut))
	}
	plan := sandbox.Plan{Dir: p.dir(s.Project.Dir)}
	plan.Env = s.withOwnVariables(env, plan.Dir)
	box, err := p.startAlone(plan)
	if err == nil && p == s.main {
		s.box = box
		(&follower{sandbox: s, settings: s.Settings}).start()
	}
	return err
}

func (s *Sandbox) switchOff(why string) {
	s.switchedOff = "sandbox switched off: " + why
	s.warn(s.switchedOff)
}

func (s *Sandbox) startWithFullAccess(ctx context.Context) error {
	s.switchOff("full-access (" + string(s.Settings.Isolation.Mode.Source) + ") confines nothing, and filters no traffic")
	if broker.Needed(s.Settings) {
		s.warn(unbrokered)
	}
	plan := sandbox.Plan{Dir: s.Project.Dir, Env: envlist.Without(s.host(nil).Environ, hosttrust.WebhookSecretVariable)}
	err := s.launch(ctx, plan, sandbox.Options{Backend: sandbox.App, NoProxy: true}, nil)
	if err == nil {
		(&follower{sandbox: s, settings: s.Settings}).start()
	}
	return err
}
