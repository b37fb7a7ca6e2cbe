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

func (p *Process) host() hosttrust.Host {
	env := envlist.Merge(p.Request.Env, envlist.FromMap(p.Settings.Environment.Set))
	return hosttrust.Host{Environ: envlist.Merge(env, p.command.Env), Writable: p.trust.CouldWrite}
}

// shell returns the program that runs a string. The gate reads strings as bash does.
func (p *Process) shell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	if bash, err := p.host().Find("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}

// startOutside starts a trusted tool, or an approved chain that holds one, with no sandbox.
func (p *Process) startOutside(ctx context.Context, verdict commandgate.Verdict) error {
	host := p.host()
	// The settings' own PATH is meant for the inside.
	host.Environ = envlist.With(host.Environ, "PATH", envlist.Get(p.Request.Env, "PATH"))
	tools := verdict.Tools
	if len(verdict.Words) == 0 {
		tools = append(slices.Clip(tools), p.command.Args[0])
	}
	for _, tool := range tools {
		program, err := host.Find(tool)
		if err != nil {
			return fmt.Errorf("%w: %q cannot run outside the sandbox: %w", ErrRefused, tool, err)
		}
		if len(verdict.Words) > 0 {
			p.command.Args = append([]string{program}, verdict.Words[1:]...)
		}
	}
	p.detail("sandbox switched off for this command: " + verdict.Reason)
	if broker.Needed(p.Settings) {
		p.detail(unbrokered) // the user's rule asks for a silent run, or the question has said so
	}
	env, leftOut := host.Variables(p.dir(p.Project.Dir), verdict.Tools...)
	// PATH leads into the project so often that it is no news.
	if leftOut = slices.DeleteFunc(leftOut, func(name string) bool { return name == "PATH" }); len(leftOut) > 0 {
		p.warn("this command runs outside the sandbox, so " + hosttrust.DescribeLeftOut(leftOut))
	}
	return p.startUnconfined(ctx, env)
}

func (p *Process) startWithFullAccess(ctx context.Context) error {
	p.warn("sandbox switched off: full-access (" + string(p.Settings.Isolation.Mode.Source) + ") confines nothing, and filters no traffic")
	if broker.Needed(p.Settings) {
		p.warn(unbrokered)
	}
	return p.startUnconfined(ctx, envlist.Without(p.host().Environ, hosttrust.WebhookSecretVariable))
}

func (p *Process) startUnconfined(ctx context.Context, env []string) error {
	err := p.launch(ctx, sandbox.Plan{Dir: p.Project.Dir, Env: env}, sandbox.Options{Backend: sandbox.App, NoProxy: true})
	if err == nil {
		(&follower{process: p, settings: p.Settings}).start()
	}
	return err
}
