package attach

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// A client is a namespace, or one source address behind a gateway. It shares no answer, address, cache or connection with another.
type client struct {
	source netip.Addr // zero for a namespace
	// A gateway's client is handed its traffic through these.
	captured, dnsStreams *handedListener
	dnsPackets           *handedPackets
	refused              queue[bridge.Datagram]
	open                 atomic.Int64 // connections
	lastSeen             atomic.Int64 // in Unix seconds

	// mu is held while egress is made, which may read secrets.
	mu sync.Mutex
	role
	egress *egress.Egress
	// hasGap says that an edit may have left request rules that the egress cannot enforce.
	hasGap bool
	closed bool
}

// A recorder hears of all the clients that have one name.
type recorder struct {
	*events.Recorder
	serve *runlink.Client
	asker approvals.Sandbox
}

func (f *Filter) recorderOf(name string) *recorder {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recorders[name] == nil {
		asker := approvals.Sandbox{ID: cmp.Or(name, f.ID), Name: cmp.Or(name, f.options.Name)}
		options := f.options.Recording
		options.Run, options.Name, options.StateDir, options.Peers = asker.ID, asker.Name, f.scope.Dirs.State, f.isGateway()
		options.Serve, options.Notify = runlink.Join(options.StateDir, asker), f.options.Notify
		options.Observe = func(_ uint64, event policy.Event, _ policy.Origin) proxy.Meter { return f.options.Observe(event) }
		f.recorders[name] = &recorder{events.NewRecorder(options), options.Serve, asker}
	}
	return f.recorders[name]
}

// A countingSink tells the gateway which clients are idle.
type countingSink struct {
	*events.Recorder
	open *atomic.Int64
}

func (s countingSink) Connections(delta int) {
	s.open.Add(int64(delta))
	s.Recorder.Connections(delta)
}

// connect makes the client's way out. It needs c.mu, once others know of c.
func (f *Filter) connect(ctx context.Context, c *client) (err error) {
	recorder, isServePort := f.recorderOf(c.name), runlink.IsServePort(f.scope.Dirs.State)
	options := egress.Options{
		Rules: policy.Compile(policy.Settings{Mode: policy.Off}), Sink: countingSink{recorder.Recorder, &c.open},
		IsServePort: func(port uint16) bool { return f.isOwnPort(port) || isServePort(port) },
		DNS:         true, Names: f.names.of(c.source), IPv6: c.source.Is6(), Search: f.search, ForOthers: true,
		SearchIsHostile: f.options.Target.PID != 0,
	}
	if f.isGateway() {
		options.MaxConnections = egress.ConnectionShare()
	}
	if c.profile != nil {
		settings, trust, asker := c.profile.settings, f.scope.Request.Trust, recorder.asker
		if c.source.IsValid() {
			asker.Name = strings.TrimSpace(asker.Name + " at " + c.source.String())
		}
		options.Rules, options.Upstream = c.profile.rules, c.profile.upstream
		if options.Questions, err = egress.Questions(asker, settings.Approvals, trust, append(slices.Clip(f.options.Approvers), recorder.serve)...); err != nil {
			return err
		}
		options.Questions.Save = func(rule policy.Rule, forProfile bool) error { return f.allow(rule, forProfile, settings.Profile) }
		options.Questions.SaveDeny = f.deny
		if broker.Needed(settings) {
			options.Broker = &broker.Options{Settings: settings, Trust: trust, Environ: os.Environ(), Shared: true}
		}
		recorder.serve.AwaitState(ctx)
	}
	c.egress, err = egress.New(ctx, options)
	return err
}

// isOwnPort keeps a rule from leading a connection back into the filter.
func (f *Filter) isOwnPort(port uint16) bool {
	return (f.options.Target.Self || f.isGateway()) && slices.Contains(f.sockets.Ports, port)
}

// close resets what is open, since the clients live on and must not take that for an end.
func (c *client) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	unheard := c.refused.close()
	if c.closed = true; c.egress != nil {
		for _, refused := range unheard {
			c.egress.Refused(refused)
		}
		c.egress.Abort()
		c.egress.Close()
	}
	if c.captured != nil {
		c.captured.Close()
		c.dnsStreams.Close()
		c.dnsPackets.Close()
	}
}
