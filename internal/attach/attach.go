// Package attach filters a network that somebody else made, from the settings to the last
// clean-up, as package launch does for a sandbox. It has no terminal and no signal handler.
package attach

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/attach/capture"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/internal/notice"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// A Target is the network to filter.
type Target = capture.Target

// Options describes a filter. Its functions must not wait.
type Options struct {
	Target Target
	// ResolvConf, if set, is the clients' own, where the target does not lead to it.
	ResolvConf string
	Name       string
	Flags      config.Flags
	// Approvers are asked beside those that the settings name.
	Approvers []approvals.Approver
	Observe   func(policy.Event) proxy.Meter
	Notify    func(string)
	// Reloaded, if set, hears whether each edit of the settings was put in force.
	Reloaded func(succeeded bool)
	// Recording may set Metrics and Lines. The rest of it is filled in.
	Recording events.Options
}

// A Filter is the way out of one network.
type Filter struct {
	// ID is in each event, but for those of a gateway's named clients.
	ID      string
	options Options
	scope   *workspace.Scope
	network *capture.Network
	sockets *capture.Sockets
	names   *names
	search  []string

	stopFollowing func()
	running       sync.WaitGroup

	// reloading is held across a reload, and mu for the rest.
	reloading sync.Mutex
	told      map[string]bool
	mu        sync.Mutex
	settings  *config.Settings
	plan      *plan
	clients   map[netip.Addr]*client
	recorders map[string]*recorder
	closed    bool
}

// Start returns once the network is filtered. After an error it is as it was, or closed.
func Start(ctx context.Context, options Options) (_ *Filter, err error) {
	f := &Filter{
		ID: fmt.Sprintf("%012x", rand.Uint64()>>16), options: options, stopFollowing: func() {},
		told: map[string]bool{}, clients: map[netip.Addr]*client{}, recorders: map[string]*recorder{},
	}
	if f.scope, err = workspace.LoadWithoutProject(options.Flags); err != nil {
		return nil, err
	}
	// A sandbox must not widen a container's rules either.
	f.settings = f.scope.Settings.Pinning(f.scope.Request.Trust.CouldWrite)
	if f.plan, err = newPlan(f.settings, f.isGateway()); err != nil {
		return nil, err
	}
	f.tellOnce(f.plan.notices)
	if f.network, err = capture.Open(options.Target); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if options.Target.Self {
		hostdial.Mark(capture.OwnMark)
	}
	f.names, f.search = newNames(f.network, f.isGateway()), searchList(options)
	if err := f.tryProfiles(ctx); err != nil {
		return nil, err
	}
	if f.sockets, err = f.network.Install(egress.HostPorts(f.plan.standard.settings.Network.Policy)); err != nil {
		return nil, err
	}
	f.tellOnce(f.network.Warnings)
	if err := f.names.restore(); err != nil {
		return nil, fmt.Errorf("cannot read the addresses that clients may still hold, so nothing gets out: %w", err)
	}
	if f.isGateway() {
		f.dispatch()
	} else {
		var packets []net.PacketConn
		for _, conn := range f.sockets.DNSPackets {
			packets = append(packets, conn)
		}
		only := f.clients[netip.Addr{}].egress
		only.Namer = f.network.Namer()
		only.ServeRefused(f.sockets.Refused)
		only.ServeCaptured(f.sockets.Captured, f.sockets.DNSStreams, packets)
	}
	f.follow()
	return f, nil
}

func (f *Filter) isGateway() bool { return f.options.Target.Interface != "" }

// tryProfiles finds a missing secret or approver before anything is changed. A namespace's one client is then kept.
func (f *Filter) tryProfiles(ctx context.Context) error {
	if !f.isGateway() {
		only := &client{role: role{profile: f.plan.standard}}
		f.clients[netip.Addr{}] = only
		return f.connect(ctx, only)
	}
	for _, profile := range f.plan.profiles {
		trial := &client{role: role{profile: profile}}
		err := f.connect(ctx, trial)
		if trial.close(); err != nil {
			return err
		}
	}
	return nil
}

// Wait returns nil once ctx or the target has ended.
func (f *Filter) Wait(ctx context.Context) error {
	lines := notice.Limiter{Notify: f.options.Notify}
	return f.network.Wait(ctx, func() {
		lines.Send("somebody removed the nftables rules, as `nft flush ruleset` does; the network was open for a moment, and is filtered again")
		if err := f.names.storeAgain(); err != nil {
			lines.Send("a restart will not know the addresses that clients hold: " + err.Error())
		}
	})
}

// Close leaves the rules in force, so that nothing gets out until a new filter takes over.
func (f *Filter) Close() {
	if f.stopFollowing(); f.sockets != nil {
		f.sockets.Refused.Flush() // while its clients can still hear
	}
	f.mu.Lock()
	f.closed = true
	clients := f.clients
	f.clients = nil
	f.mu.Unlock()
	var closing sync.WaitGroup
	for _, each := range clients {
		closing.Go(each.close)
	}
	if closing.Wait(); f.sockets != nil {
		f.sockets.Close()
	}
	f.running.Wait()
	for _, each := range f.recorders {
		closing.Go(each.Close)
	}
	closing.Wait()
	f.network.Close()
}

// Remove takes the rules off a network that no filter holds, and reports whether it had any.
func Remove(target Target) (wasFiltered bool, _ error) {
	network, err := capture.Open(target)
	if err != nil {
		return false, err
	}
	defer network.Close()
	return network.Remove()
}

// IsFiltering reports whether a filter holds the network, with its rules in force. It changes nothing.
func IsFiltering(target Target) (bool, error) { return capture.IsFiltering(target) }
