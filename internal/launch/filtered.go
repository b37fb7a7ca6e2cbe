package launch

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// bundlePath is where a sandbox finds the certificates to trust.
const bundlePath = "/run/egressbox/ca-bundle.pem"

// startFiltered starts the command behind the proxy.
func (p *Process) startFiltered(ctx context.Context) error {
	publisher, err := p.openPorts()
	if err != nil {
		return err
	}
	rules := &follower{process: p, settings: p.Settings}
	if err := p.openEgress(ctx, rules); err != nil {
		return err
	}
	switch {
	case p.view == nil:
		err = p.startWithoutBoundary(ctx)
	case p.options.Overlay != NoOverlay:
		err = p.startOnOverlay(ctx)
	default:
		err = p.startInView(ctx, nil)
		if errors.Is(err, sandbox.ErrUnavailable) && p.view.ManySubmodules && p.Settings.Isolation.Backend == sandbox.Auto {
			err = p.startWithFewerMounts(ctx)
		}
	}
	if err != nil {
		if p.view != nil && ctx.Err() == nil && !errors.Is(err, sandbox.ErrNotFound) && !errors.Is(err, sandbox.ErrNotExecutable) {
			p.detail("sandbox unavailable")
		}
		return err
	}
	p.egress.Serve(p.box.Network, p.box.ProxyPassword)
	p.startPublishing(publisher)
	rules.start()
	p.announce()
	return nil
}

func (p *Process) openEgress(ctx context.Context, rules *follower) (err error) {
	options := egress.Options{
		Rules: policy.Compile(p.Settings.Network.Policy), IsServePort: runlink.IsServePort(p.Dirs.State), Questions: p.questions,
		DNS: p.hasOwnNetwork(), Sink: p.recorder,
	}
	options.Questions.Save = rules.save
	if options.Upstream, err = egress.FindUpstream(p.Settings.Network); err != nil {
		return err
	}
	if broker.Needed(p.Settings) {
		options.Broker = &broker.Options{
			Settings: p.Settings, Project: p.Project.Root, Trust: p.trust, Environ: p.Request.Env,
			Remotes: p.Project.Remotes(), DoubtRemotes: p.view != nil && p.view.GitConfigWasWritable(),
		}
	}
	if p.egress, err = egress.New(ctx, options); err == nil {
		p.atExit(p.egress.Close)
	}
	return err
}

func (p *Process) hasOwnNetwork() bool { return p.view != nil && runtime.GOOS == "linux" }

// startInView starts the sandbox. A project mount, if set, takes the writes to the project.
func (p *Process) startInView(ctx context.Context, projectMount *sandbox.Mount) (err error) {
	v, secrets := p.view, p.egress.Broker
	if secrets != nil || projectMount != nil {
		input := viewInput(&p.Scope)
		input.ProjectMount = projectMount
		if secrets != nil {
			input.Generated = map[string][]byte{bundlePath: secrets.Bundle()}
		}
		if v, err = fileview.Build(input); err != nil {
			return err
		}
	}
	p.atExit(func() {
		if err := v.Discard(); err != nil {
			p.warn(err.Error())
		}
	})
	err = v.Prepare()
	// With an overlay, this step may be tried twice.
	p.warn(slices.DeleteFunc(slices.Clone(v.Notices), func(line string) bool { return slices.Contains(p.warned, line) })...)
	p.warned = v.Notices
	if err != nil {
		return err
	}
	guard, err := v.Guard(func(line string) { p.warn(line) }, p.kill)
	if err != nil {
		return err
	}
	p.dropped = guard.Dropped
	if err := p.startBehindProxy(ctx, v.Plan, v.Location(bundlePath), v.DroppedVariables, v.ScratchFolders()); err != nil {
		guard.Finish()
		return err
	}
	p.atExit(func() { p.warn(v.ThrownAway(p.box.Folders)...) })
	p.atExit(guard.Finish)
	return nil
}

// startWithFewerMounts is for a system where only bwrap works, which cannot mask every submodule.
func (p *Process) startWithFewerMounts(ctx context.Context) (err error) {
	p.Settings = new(*p.Settings)
	p.Settings.Isolation.Backend = sandbox.Bwrap
	if p.view, err = fileview.Build(viewInput(&p.Scope)); err != nil {
		return err
	}
	return p.startInView(ctx, nil)
}

func (p *Process) startWithoutBoundary(ctx context.Context) error {
	p.warn("sandbox switched off: the app back end is no boundary: the command can use all your files, and only programs that obey the proxy variables are filtered")
	env, dropped := fileview.Environment(p.Settings, p.Request.Env)
	var bundle string
	if secrets := p.egress.Broker; secrets != nil {
		file, err := os.CreateTemp("", "egressbox-ca-*.pem")
		if err != nil {
			return err
		}
		bundle = file.Name()
		p.atExit(func() { os.Remove(bundle) })
		_, err = file.Write(secrets.Bundle())
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return p.startBehindProxy(ctx, sandbox.Plan{Dir: p.Project.Dir, Env: env}, bundle, dropped, nil)
}

func (p *Process) startBehindProxy(ctx context.Context, plan sandbox.Plan, bundle string, dropped, scratch []string) (err error) {
	if plan.Env = envlist.Merge(plan.Env, p.command.Env); p.egress.Broker != nil {
		plan.Env = p.egress.Broker.Environ(plan.Env, bundle)
	}
	network := p.Settings.Network
	options := sandbox.Options{
		Backend: p.Settings.Isolation.Backend, Untrusted: p.trust.CouldWrite, ProxyVariables: network.ProxyEnv, HostPorts: hostPorts(network.Policy),
		OpenFolders: scratch,
	}
	if !p.hasOwnNetwork() {
		plan.Env = withSSHThroughProxy(plan.Env)
	}
	if p.view != nil && runtime.GOOS == "darwin" {
		if options.HostPorts, plan.Listen, err = seatbeltPorts(network, p.Dirs.State); err != nil {
			return err
		}
	}
	p.serve.AwaitState(ctx)
	if err = p.launch(ctx, plan, options); err == nil && len(dropped) > 0 {
		p.detail("left out for looking secret (pass one with --env NAME): " + strings.Join(dropped, ", "))
	}
	return err
}

func hostPorts(settings policy.Settings) []bridge.PortRange {
	if settings.Mode == policy.Off {
		return nil
	}
	var ports []bridge.PortRange
	for _, rule := range settings.Allow {
		if first, last, ok := rule.LocalhostPorts(); ok {
			ports = append(ports, bridge.PortRange{First: first, Last: last})
		}
	}
	return ports
}
