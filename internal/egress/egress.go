// Package egress is the way out of one sandbox, or of one client of the shared
// proxy: its rules, questions, proxy and DNS filter. It is given plain values and a
// [Sink]. It opens no log, dials no daemon and follows no file.
package egress

import (
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"sync"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/dnsfilter"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/internal/procscan"
	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// A Sink hears of all that happens. Its methods are called while traffic waits, and must not wait themselves.
type Sink interface {
	proxy.Meter
	// Record gets one event for each decision, and may return a Meter, as [proxy.Options.ReportFrom]
	// does. Only for an allowed tunnel or plain request does that Meter hear anything.
	Record(policy.Event, policy.Origin) proxy.Meter
	// Asked and Ended are as in [approvals.Options].
	Asked(approvals.Question)
	Ended(approvals.Outcome)
	// Notify gets a line for the user about a fault.
	Notify(string)
}

// Options describes an [Egress].
type Options struct {
	Rules *policy.Rules
	// IsServePort reports the ports of this machine that are refused whatever the rules say.
	IsServePort func(port uint16) bool
	// Questions says who is asked and how an answer is saved. The rest of it is filled in.
	Questions approvals.Options
	// Refuse, if set, may block a connection to an unlisted host before anybody is asked.
	Refuse   func(policy.Target) (policy.Verdict, bool)
	Upstream Upstream
	// Broker, if set, intercepts hosts. Its Confirm, Report, Notify and Transport are filled in.
	Broker *broker.Options
	// DNS is for clients that have a resolver of ours.
	DNS bool
	// Names and IPv6 are as in [dnsfilter.Options].
	Names dnsfilter.NameTable
	IPv6  bool
	// ForOthers says that the clients are not this machine's own commands. See [hostlookup.ExpandForOthers].
	ForOthers bool
	// Search is as in [dnsfilter.Options] and [proxy.Options].
	Search []string
	// SearchIsHostile says that a client chose the list, which must then not loosen the name check.
	SearchIsHostile bool
	// MaxConnections is as in [proxy.Options].
	MaxConnections int
	// CommandOf, if set, returns the command behind a deferred event, or 0. It is asked at once, since the
	// socket may have closed by the time that the event becomes a block. See [Egress.Settle].
	CommandOf func(policy.Event, policy.Origin) uint64
	// RecordFor, if set, is used in place of the Sink's Record, and also gets what CommandOf returned.
	RecordFor func(command uint64, event policy.Event, from policy.Origin) proxy.Meter
	Sink      Sink
}

// An Egress is one way out.
type Egress struct {
	Proxy *proxy.Proxy
	// Broker is nil unless the options ask for one.
	Broker *broker.Broker
	// Namer may be set before anything is served, to name the program behind each question and block.
	Namer *procscan.Namer

	decider decider
	sink    Sink
	filter  *dnsfilter.Filter
	unshare []func()

	aborted     context.Context
	markAborted context.CancelFunc

	// Set by Serve.
	port      proxyPort
	listeners []net.Listener
	refused   *bridge.DatagramLog
	serving   sync.WaitGroup
}

// A proxyPort is the proxy itself, or a [proxy.Gate] before it.
type proxyPort interface {
	Serve(net.Listener) error
	Flush(context.Context, ...net.Listener) error
	Close() error
}

// New builds the whole way out. Only the broker, which reads secrets, can fail or take long.
func New(ctx context.Context, options Options) (*Egress, error) {
	e := &Egress{}
	if options.RecordFor == nil {
		options.RecordFor = func(_ uint64, event policy.Event, from policy.Origin) proxy.Meter {
			return options.Sink.Record(event, from)
		}
	}
	undecided := newUndecided(func(target policy.Target) policy.Verdict { return e.decider.Check(target) }, options.RecordFor)
	sink, rules := namingSink{settlingSink{options.Sink, undecided, options.CommandOf}, e}, NewRules(options.Rules, options.IsServePort)
	options.Questions.Rules, options.Questions.Program = rules.Check, sink.asking
	e.sink, e.decider = sink, decider{rules, newDesk(options.Questions, sink), undecided, options.Refuse}
	e.aborted, e.markAborted = context.WithCancel(context.Background())
	expand := hostlookup.Expand
	if options.ForOthers {
		expand = hostlookup.ExpandForOthers
	}
	proxying := proxy.Options{
		Decider: e.decider, Upstream: options.Upstream, MaxConnections: options.MaxConnections,
		ReportFrom: sink.Record, Meter: sink, Notify: sink.Notify,
		Search: options.Search, Expand: expand,
	}
	record := func(event policy.Event, from policy.Origin) { sink.Record(event, from) }
	if options.SearchIsHostile {
		proxying.Search = nil
	}
	if options.Broker != nil {
		brokering := *options.Broker
		brokering.Confirm, brokering.Report, brokering.Notify, brokering.Transport = e.decider.desk.Confirm, record, sink.Notify, options.Upstream.transport()
		var err error
		if e.Broker, err = broker.New(ctx, brokering); err != nil {
			return nil, err
		}
		proxying.Interceptor = e.Broker
	}
	if options.DNS {
		e.filter = dnsfilter.New(dnsfilter.Options{
			Decider: e.decider, ReportFrom: record, Program: sink.refused, Notify: sink.Notify, Proxied: options.Upstream.carries,
			Names: options.Names, IPv6: options.IPv6, Search: options.Search, Expand: expand,
		})
		proxying.NameOf = e.filter.NameOf
	}
	e.Proxy = proxy.New(proxying)
	e.port = e.Proxy
	for _, approver := range options.Questions.Approvers {
		if manager, ok := approver.(answerManager); ok {
			e.unshare = append(e.unshare, manager.ShareAnswers(e.decider.desk.Remembered, e.withdraw))
		}
	}
	return e, nil
}

// An answerManager is an approver that also lists the answers for the run, and withdraws them.
// Only an approver may, since to withdraw a denial can allow a port.
type answerManager interface {
	ShareAnswers(list func() []approvals.Remembered, withdraw func(id string) bool) (stop func())
}

// withdraw forgets an answer, and ends what only that allowed.
func (e *Egress) withdraw(id string) bool {
	found := e.decider.desk.Withdraw(id)
	if found {
		e.Proxy.Recheck()
	}
	return found
}

// Follow is [Egress.Apply] for all of a run's edited settings. It returns the warnings of [broker.Gap].
func (e *Egress) Follow(settings *config.Settings, remotes func() []string) (warnings []string) {
	gap := broker.FindGap(e.Broker, settings, remotes)
	e.decider.gap.Store(gap)
	if e.Broker != nil {
		e.Broker.Apply(settings)
	}
	e.Apply(policy.Compile(settings.Network.Policy))
	return gap.Warnings
}

// Apply puts rules in force, and ends what they no longer allow.
func (e *Egress) Apply(rules *policy.Rules) {
	e.decider.compiled.Store(rules)
	e.decider.desk.Recheck()
	e.Proxy.Recheck()
}

// Serve answers on a sandbox's sockets until Close. A password, if set, is asked of every client.
func (e *Egress) Serve(network *bridge.Network, password string) {
	if password != "" {
		gate := proxy.NewGate(func(_, given string) *proxy.Proxy {
			if subtle.ConstantTimeCompare([]byte(given), []byte(password)) != 1 {
				return nil
			}
			return e.Proxy
		}, func(event policy.Event) { e.sink.Record(event, policy.Origin{}) })
		gate.SetNotify(e.sink.Notify)
		e.port = gate
	}
	e.listeners = append(e.listeners, network.Proxy...)
	serveEach(e, network.Proxy, e.port.Serve)
	e.ServeRefused(network.Refused)
	var dnsPackets []net.PacketConn
	for _, conn := range network.DNSPackets {
		dnsPackets = append(dnsPackets, conn)
	}
	e.ServeCaptured(network.Captured, network.DNSStreams, dnsPackets)
}

// ServeCaptured is Serve for clients that know of no proxy. A captured connection's LocalAddr is its
// destination. Addresses are a *net.TCPAddr or *net.UDPAddr, and a closed socket gives [net.ErrClosed].
func (e *Egress) ServeCaptured(captured, dnsStreams []net.Listener, dnsPackets []net.PacketConn) {
	e.listeners = append(e.listeners, captured...)
	serveEach(e, captured, e.Proxy.ServeCaptured)
	if e.filter != nil {
		serveEach(e, dnsStreams, e.filter.ServeTCP)
		serveEach(e, dnsPackets, e.filter.ServeUDP)
	}
}

func serveEach[Socket any](e *Egress, sockets []Socket, serve func(Socket) error) {
	for _, socket := range sockets {
		e.serving.Go(func() {
			if err := serve(socket); err != nil {
				e.sink.Notify("a part of the sandbox's network has stopped: " + err.Error())
			}
		})
	}
}

// Abort is for just before the sandbox is killed, so that what it was sending
// does not pass for whole. It also ends Close's wait. Call Close all the same.
func (e *Egress) Abort() {
	e.Proxy.Abort()
	e.markAborted()
}

// flush waits a little for every connection, and longer for an upload that a slow server keeps taking.
func (e *Egress) flush() {
	for round := range relay.MaxFlushTime / relay.FlushTimeout {
		ctx, cancel := context.WithTimeout(e.aborted, relay.FlushTimeout)
		err := e.port.Flush(ctx, e.listeners...)
		cancel()
		if e.aborted.Err() != nil || !errors.Is(err, relay.ErrStillMoving) {
			return
		}
		if round == 0 {
			e.sink.Notify("the command has ended; waiting for a slow server to take the rest of its upload")
		}
	}
}

// Close refuses what waits, passes on what a sandbox sent just before it ended, and ends what is open.
func (e *Egress) Close() {
	e.decider.desk.Close()
	for _, stop := range e.unshare {
		stop()
	}
	if e.listeners != nil {
		e.flush()
	}
	// These all return nil.
	_, _, _ = e.refused.Close(), e.Proxy.Close(), e.port.Close()
	if e.filter != nil {
		_ = e.filter.Close()
	}
	e.serving.Wait()
	e.decider.undecided.close()
	if e.Broker != nil {
		if err := e.Broker.Close(); err != nil {
			e.sink.Notify(err.Error())
		}
	}
}
