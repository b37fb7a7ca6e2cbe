package launch

import (
	"context"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// bundlePath is where a sandbox finds the certificates to trust.
const bundlePath = "/run/egressbox/ca-bundle.pem"

// startFiltered builds the sandbox behind the proxy.
func (s *Sandbox) startFiltered(ctx context.Context) error {
	publisher, err := s.openPorts()
	if err != nil {
		return err
	}
	if err := s.openLogins(); err != nil {
		return err
	}
	rules := &follower{sandbox: s, settings: s.Settings}
	if err := s.openEgress(ctx, rules); err != nil {
		return err
	}
	switch {
	case s.view == nil:
		err = s.startWithoutBoundary(ctx)
	case s.options.Overlay != NoOverlay:
		err = s.startOnOverlay(ctx)
	default:
		err = s.startInView(ctx, nil)
		if errors.Is(err, sandbox.ErrUnavailable) && s.view.ManySubmodules && s.Settings.Isolation.Backend == sandbox.Auto {
			err = s.startWithFewerMounts(ctx)
		}
	}
	if err != nil {
		if s.view != nil && ctx.Err() == nil && !errors.Is(err, sandbox.ErrNotFound) && !errors.Is(err, sandbox.ErrNotExecutable) {
			s.detail("sandbox unavailable")
		}
		return err
	}
	s.egress.Serve(s.box.Network, s.box.ProxyPassword)
	s.startPublishing(publisher)
	rules.start()
	s.announce()
	return nil
}

func (s *Sandbox) openEgress(ctx context.Context, rules *follower) (err error) {
	options := egress.Options{
		Rules: policy.Compile(s.Settings.Network.Policy), IsServePort: runlink.IsServePort(s.Dirs.State), Questions: s.questions,
		DNS: s.hasOwnNetwork(), Sink: s.recorder, CommandOf: s.commandOf, RecordFor: s.recorder.RecordFor,
	}
	options.Refuse = s.startUp.refuse
	options.Questions.Save, options.Questions.SaveDeny = rules.save, rules.saveDeny
	if options.Upstream, err = egress.FindUpstream(s.Settings.Network); err != nil {
		return err
	}
	if broker.Needed(s.Settings) || s.holdsTokens() {
		options.Broker = &broker.Options{
			Settings: s.Settings, Project: s.Project.Root, Trust: s.trust, Environ: s.Request.Env,
			Remotes: s.Project.Remotes(), DoubtRemotes: s.view != nil && s.view.GitConfigWasWritable(),
			Logins: slices.Collect(maps.Values(s.logins)),
		}
	}
	if s.egress, err = egress.New(ctx, options); err == nil {
		s.atExit(s.egress.Close)
	}
	return err
}

func (s *Sandbox) hasOwnNetwork() bool { return s.view != nil && runtime.GOOS == "linux" }

// startInView starts the sandbox. A project mount, if set, takes the writes to the project.
func (s *Sandbox) startInView(ctx context.Context, projectMount *sandbox.Mount) (err error) {
	v, secrets := s.view, s.egress.Broker
	if secrets != nil || projectMount != nil {
		input := viewInput(&s.Scope)
		input.ProjectMount = projectMount
		if secrets != nil {
			input.Generated = map[string][]byte{bundlePath: secrets.Bundle()}
			input.Interception = fileview.Interception{Placeholders: secrets.Placeholders(), Bundle: secrets.Bundle()}
		}
		if v, err = fileview.Build(input); err != nil {
			return err
		}
	}
	s.shown = v
	s.atExit(func() {
		if err := v.Discard(); err != nil {
			s.warn(err.Error())
		}
	})
	for _, keeper := range s.logins {
		v.AddLogin(keeper.Files())
	}
	err = v.Prepare()
	// With an overlay, this step may be tried twice.
	s.warn(slices.DeleteFunc(slices.Clone(v.Notices), func(line string) bool { return slices.Contains(s.warned, line) })...)
	s.warned = v.Notices
	if err != nil {
		return err
	}
	// The guard takes its picture of the project while the sandbox is being built.
	var guard *fileview.Guard
	ready := sync.OnceValue(func() (err error) {
		guard, err = v.Guard(func(line string) { s.warn(line) }, s.kill)
		s.guard = guard
		return err
	})
	go ready() //nolint:errcheck // the launch gets the same result
	options := sandbox.Options{OpenFolders: v.ScratchFolders(), Dropped: func(lost sandbox.Watch) {
		if ready() == nil {
			guard.Dropped(lost)
		}
	}}
	if v.GateFolder != "" {
		options.OpenFolders = append(options.OpenFolders, v.GateFolder)
	}
	s.hintAtAgents(v)
	s.hintAtPackageTools()
	opened := func() error {
		return errors.Join(ready(), v.NameProxy(s.box.Network.ProxyAddr, s.box.ProxyPassword), s.serveHooks(v.GateFolder))
	}
	if err := s.startBehindProxy(ctx, v.Plan, options, opened, v.Location(bundlePath), v.DroppedVariables); err != nil {
		if ready() == nil {
			guard.Finish()
		}
		return err
	}
	s.atExit(func() { s.warn(v.ThrownAway(s.box.Folders)...) })
	s.atExit(guard.Finish)
	s.atExit(func() { s.finishSignIn(v) })
	return nil
}

// startWithFewerMounts is for a system where only bwrap works, which cannot mask every submodule.
func (s *Sandbox) startWithFewerMounts(ctx context.Context) (err error) {
	s.Settings = new(*s.Settings)
	s.Settings.Isolation.Backend = sandbox.Bwrap
	if s.view, err = fileview.Build(viewInput(&s.Scope)); err != nil {
		return err
	}
	return s.startInView(ctx, nil)
}

func (s *Sandbox) startWithoutBoundary(ctx context.Context) error {
	s.switchOff("the app back end is no boundary: the command can use all your files, and only programs that obey the proxy variables are filtered")
	env, dropped := fileview.Environment(s.Settings, s.Request.Env)
	var bundle string
	if secrets := s.egress.Broker; secrets != nil {
		file, err := os.CreateTemp("", "egressbox-ca-*.pem")
		if err != nil {
			return err
		}
		bundle = file.Name()
		s.atExit(func() { os.Remove(bundle) })
		_, err = file.Write(secrets.Bundle())
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return s.startBehindProxy(ctx, sandbox.Plan{Dir: s.Project.Dir, Env: env}, sandbox.Options{}, nil, bundle, dropped)
}

func (s *Sandbox) startBehindProxy(ctx context.Context, plan sandbox.Plan, options sandbox.Options, ready func() error, bundle string, dropped []string) (err error) {
	s.bundle = bundle
	network := s.Settings.Network
	options.Backend, options.Untrusted = s.Settings.Isolation.Backend, s.trust.CouldWrite
	options.ProxyVariables, options.HostPorts = network.ProxyEnv, egress.HostPorts(network.Policy)
	if s.hasOwnNetwork() {
		options.OpenFolders = append(options.OpenFolders, procFolder, terminalFolder)
	}
	if s.view != nil && runtime.GOOS == "darwin" {
		if options.HostPorts, plan.Listen, err = seatbeltPorts(network, s.Dirs.State); err != nil {
			return err
		}
	}
	s.serve.AwaitState(ctx)
	if err = s.launch(ctx, plan, options, ready); err == nil && len(dropped) > 0 {
		s.detail("left out for looking secret (pass one with --env NAME): " + strings.Join(dropped, ", "))
	}
	return err
}
