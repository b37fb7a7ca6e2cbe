package run

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
	"github.com/egressbox/egressbox/sandbox"
)

const runVariable = "EGRESSBOX_RUN"

// runFiltered runs the command behind the proxy.
func (r *run) runFiltered() (int, error) {
	publisher, err := r.openPorts()
	if err != nil {
		return 0, err
	}
	secrets, err := r.openBroker()
	if err != nil {
		return 0, err
	}
	var box *sandbox.Sandbox
	switch {
	case r.view == nil:
		box, err = r.startWithoutBoundary(secrets)
	case r.options.Overlay:
		box, err = r.startOnOverlay(secrets)
	default:
		box, err = r.startInView(secrets, nil)
	}
	if err != nil {
		if _, interrupted := errors.AsType[interruption](err); r.view != nil && !interrupted && !isAboutCommand(err) {
			r.notices.detail("sandbox unavailable")
		}
		return 0, err
	}
	var interceptor proxy.Interceptor
	if secrets != nil {
		interceptor = secrets
	}
	r.egress.Serve(box.Network, box.ProxyPassword, interceptor)
	r.startPublishing(publisher, box)
	following, stopFollowing := context.WithCancel(context.Background())
	defer stopFollowing()
	go r.egress.Follow(following)
	r.announce(box)

	status := r.supervise(box)
	if status != 0 && status <= statusSignaled && r.view != nil && r.view.GitReadOnly && !r.options.Overlay && !r.notices.sawBlock() {
		r.notices.hint(".git was read-only in this run; if the command had to write there, add --git-write")
	}
	return status, nil
}

// startInView starts the sandbox. A project mount, if set, takes the writes to the project.
func (r *run) startInView(secrets *broker.Broker, projectMount *sandbox.Mount) (*sandbox.Sandbox, error) {
	v := r.view
	if secrets != nil || projectMount != nil {
		input := r.viewInput()
		input.ProjectMount = projectMount
		if secrets != nil {
			input.Generated = map[string][]byte{bundlePath: secrets.Bundle()}
		}
		var err error
		if v, err = fileview.Build(input); err != nil {
			return nil, err
		}
	}
	r.notices.warnOnce(v.Notices)
	plan := v.Plan
	if secrets != nil {
		plan.Env = secrets.Environ(plan.Env, v.Location(bundlePath))
	}
	r.atExit(func() {
		if err := v.Discard(); err != nil {
			r.notices.warn(err.Error())
		}
	})

	var box *sandbox.Sandbox
	var starting sync.Mutex // the guard may have to stop a sandbox that is still starting
	starting.Lock()
	finish, err := r.guard(v, func() {
		starting.Lock()
		defer starting.Unlock()
		if box != nil {
			box.Kill()
		}
	})
	if err != nil {
		return nil, err
	}
	box, err = r.start(plan)
	starting.Unlock()
	if err != nil {
		finish()
		return nil, err
	}
	r.atExit(finish)
	r.noteDropped(v.DroppedVariables)
	return box, nil
}

func (r *run) startWithoutBoundary(secrets *broker.Broker) (*sandbox.Sandbox, error) {
	r.notices.warn("sandbox switched off: the app back end is no boundary: the command can use all your files, and only programs that obey the proxy variables are filtered")
	env, dropped := fileview.Environment(r.Settings, r.Request.Env)
	r.noteDropped(dropped)
	if secrets != nil {
		bundle, err := r.writeBundle(secrets)
		if err != nil {
			return nil, err
		}
		env = secrets.Environ(env, bundle)
	}
	return r.start(sandbox.Plan{Dir: r.Project.Dir, Env: envlist.With(env, "PWD", r.Project.Dir)})
}

func (r *run) noteDropped(variables []string) {
	if len(variables) > 0 {
		r.notices.detail("left out for looking secret (pass one with --env NAME): " + strings.Join(variables, ", "))
	}
}

func (r *run) start(plan sandbox.Plan) (*sandbox.Sandbox, error) {
	plan.Command, plan.Env = r.command, envlist.With(slices.Clone(plan.Env), runVariable, r.id)
	options := r.streams()
	options.Backend, options.Untrusted = r.Settings.Isolation.Backend, r.sandboxCanWrite
	options.ProxyVariables, options.HostPorts = r.Settings.Network.ProxyEnv, hostPorts(r.Settings.Network.Policy)
	if r.view == nil || runtime.GOOS == "darwin" {
		plan.Env = withSSHThroughProxy(plan.Env)
	}
	if r.view != nil && runtime.GOOS == "darwin" {
		var err error
		if options.HostPorts, plan.Listen, err = seatbeltPorts(r.Settings.Network, r.Dirs.State); err != nil {
			return nil, err
		}
	}
	return r.launch(plan, options)
}

func isAboutCommand(err error) bool {
	return errors.Is(err, sandbox.ErrNotFound) || errors.Is(err, sandbox.ErrNotExecutable)
}

func (r *run) streams() (options sandbox.Options) {
	options.Stdin, options.Stdout, options.Stderr = r.console.Files()
	options.Terminal = r.console.Pty()
	return options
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

// announce says which protections the command runs without.
func (r *run) announce(box *sandbox.Sandbox) {
	if box.Backend == sandbox.App {
		return
	}
	r.notices.detail("sandbox on (" + string(box.Backend) + ")")
	switch {
	case errors.Is(box.PassedOver, os.ErrDeadlineExceeded):
		r.notices.warn("bwrap hangs, so the built-in launcher is used; --backend builtin skips the wait")
	case box.PassedOver != nil:
		r.notices.detail("bwrap was passed over: " + box.PassedOver.Error())
	}
	if box.Network.HasOwnLoopback() && box.Network.CaptureErr != nil {
		r.notices.warn("only programs that obey the proxy variables have a network, because capture is off: " + box.Network.CaptureErr.Error())
		if len(hostPorts(r.Settings.Network.Policy)) > 0 {
			r.notices.warn("without capture, a localhost rule works only as " + policy.HostAlias + ":PORT")
		}
	}
	if network := r.Settings.Network; box.Backend == sandbox.Seatbelt && (network.AllowLocalBinding || len(network.Publish) > 0) {
		r.notices.warn("macOS cannot keep a server to 127.0.0.1: if the command listens on all addresses, other machines can reach it, unfiltered")
	}
	if box.Backend == sandbox.Seatbelt && r.Settings.Isolation.AllowTrustService {
		r.notices.warn("isolation.allowTrustService is set, so a certificate can make macOS fetch an address outside the proxy")
	}
	for _, gap := range box.Gaps {
		switch {
		case gap.Layer != sandbox.LayerSockets:
			r.notices.warn(gap.Cause)
		case r.Settings.Network.AllowAllUnixSockets:
		case r.Settings.Isolation.AllowNestedNamespaces:
			r.notices.warn("the host's Unix sockets in readable folders are open: " + gap.Cause)
		default:
			// True of every run on this kernel, so it is doctor's to say.
			r.notices.detail("the host's Unix sockets in readable folders are open: " + gap.Cause)
		}
	}
}
