// Package proxy is a filtering proxy for HTTP, CONNECT, SOCKS5 and captured TCP.
//
//	rule, err := policy.ParseAllowRule("example.com")
//	p := proxy.New(proxy.Options{Decider: policy.Compile(policy.Settings{Allow: []policy.Rule{rule}})})
//	defer p.Close()
//	err = p.Serve(listener)
//
// For the whole job of running a command, see [github.com/egressbox/egressbox].
//
// Every way in takes the same path: parse the host, ask the [policy.Decider],
// resolve once, judge each address, and dial that very address. An address of a name
// that was dialled then counts as that name, unless a rule decides on the address.
//
// Shared front ends route by the name in the TLS hello or the Host header. So
// in a tunnel that was not allowed by its address, that name must be the target
// or be allowed already. On port 80 each HTTP/1 request is checked. STARTTLS,
// ECH, a second hello, later requests on other ports and all that is inside TLS
// go unchecked, unless an [Interceptor] claims the host.
package proxy

import (
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/internal/namesearch"
	"github.com/egressbox/egressbox/policy"
)

// Options configures a [Proxy]. Its functions are called concurrently.
type Options struct {
	// Decider judges all traffic. If it is nil, all is refused.
	Decider policy.Decider
	// Report gets one event for each decision, with Run left empty. The
	// connection waits for it.
	Report func(policy.Event)
	// ReportFrom, if set, is used in place of Report. It also gets the client's
	// socket, which has not yet been answered or closed.
	//
	// It may return a Meter for an allowed event. That hears Connections(1) at once,
	// the bytes of that one tunnel or plain request, and Connections(-1) after the
	// last of them, which can be just after [Proxy.Close]. It hears of no dial. So
	// that the bytes are its own, such a tunnel shares no TLS connection to an
	// intercepted host, and such a plain request is not sent over HTTP/2.
	ReportFrom func(policy.Event, policy.Origin) Meter
	// Resolver looks up allowed names. The default is the system's.
	Resolver Resolver
	// NameOf maps an address in 198.18.0.0/15 or 2001:2::/96 back to the name it stands for.
	// If it is set, an address there that it does not know is refused.
	NameOf func(netip.Addr) (policy.Host, bool)
	// Search is the client's search list. A Host header or TLS name passes
	// for the target that the list expands it to, unless it is denied.
	Search []string
	// Expand returns the names that a search list makes of a name, with itself, in the order to try them.
	// One that is denied is never looked up, and nor is one that is not allowed if only a wildcard allows
	// the name. A name of one label that no rule decides stands for an expansion that is allowed.
	Expand func(name string) []string
	// Upstream returns the http, https, socks5 or socks5h proxy for an allowed
	// target, or nil to dial it directly. Names are passed on unresolved, so
	// their addresses are not judged. This machine is always dialled directly.
	Upstream func(policy.Target) *url.URL
	// Interceptor reads the requests to the hosts that it claims.
	Interceptor Interceptor
	// Notify gets lines for the user about faults that are not
	// decisions. They are printable and few, and do not repeat within a minute.
	Notify func(string)
	// Meter measures the traffic.
	Meter Meter
	// MaxConnections bounds the open connections and, separately, the requests
	// in flight. The default is 16,384, or what the limit on open files allows.
	MaxConnections int
}

// A Resolver looks up addresses, as [net.Resolver] does. It is given names that
// end in a dot, so that no search list applies.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Meter measures traffic. It is called on the data path and must be quick.
type Meter interface {
	// Connections hears of each tunnel or plain request that starts or ends.
	Connections(delta int)
	// Transferred hears of bytes to and from the remote end as they move.
	Transferred(sent, received int64)
	// Dialed hears how long each successful dial took.
	Dialed(time.Duration)
}

type noMeter struct{}

func (noMeter) Connections(int)          {}
func (noMeter) Transferred(int64, int64) {}
func (noMeter) Dialed(time.Duration)     {}

// A Proxy serves one sandbox or client. It shares no connection or cache with another.
type Proxy struct {
	options Options
	server  *server
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc

	flows       flowSet
	epoch       atomic.Uint64 // counts the changes of rules
	requests    atomic.Int64  // in flight inside tunnels
	keepAlives  atomic.Int64  // keep-alive connections at a Gate
	names       nameCache
	search      hostlookup.SearchList
	expansions  namesearch.Search
	dialled     dialledNames
	own         ownAddresses
	pool        *http.Transport
	http1Pool   func() *http.Transport
	dialAddress func(context.Context, netip.AddrPort) (net.Conn, error)
	roots       *x509.CertPool // nil for the system's
}

// New returns a proxy. It starts nothing until it is given a connection.
func New(options Options) *Proxy {
	if options.Decider == nil {
		options.Decider = policy.Compile(policy.Settings{Mode: policy.Off})
	}
	if options.Resolver == nil {
		options.Resolver = hostlookup.Resolver{}
	}
	if options.Meter == nil {
		options.Meter = noMeter{}
	}
	if options.MaxConnections <= 0 {
		options.MaxConnections = defaultMaxConnections()
	}
	p := &Proxy{options: options, dialAddress: dialAddress, search: hostlookup.NewSearchList(options.Search)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.flows.open, p.names.lookups = map[*flow]struct{}{}, map[lookupKey]*lookup{}
	p.expansions = namesearch.Search{Expand: options.Expand, Decider: options.Decider}
	p.pool = p.newTransport()
	p.http1Pool = sync.OnceValue(p.newHTTP1Transport)
	events := options.ReportFrom
	if events == nil {
		events = withoutOrigin(options.Report)
	}
	p.server = newServer(func(string, string) *Proxy { return p }, events, options.MaxConnections)
	p.server.notices.Notify = options.Notify
	return p
}

// Serve answers HTTP, CONNECT and SOCKS5 on listener, and closes it when it
// returns. It returns nil after [Proxy.Shutdown] or [Proxy.Close].
func (p *Proxy) Serve(listener net.Listener) error {
	return p.server.serve(listener, policy.ViaHTTP, p.server.dispatch)
}

// ServeCaptured is like [Proxy.Serve] for connections whose local address is
// their destination. A blocked client of HTTP/1, TLS or SSH is told so, and any other is reset.
func (p *Proxy) ServeCaptured(listener net.Listener) error {
	return p.server.serve(listener, policy.ViaTransparent, p.serveCaptured)
}

// Recheck closes all that the Decider no longer allows. Call it after the rules
// have changed. What was approved once stays, unless a rule now denies it.
func (p *Proxy) Recheck() {
	p.epoch.Add(1)
	for _, f := range p.flows.all() {
		if refused := f.recheck(); refused != nil {
			if !f.pooled && p.options.ReportFrom != nil {
				defer f.client.keepWaiting()()
			}
			f.abort()
			if !f.pooled {
				refused.detail = "closed after the rules changed"
				defer f.report(refused) //nolint:errcheck // Only once all are closed, since Report may wait.
			}
		}
	}
}

// Shutdown stops listening and waits for the tunnels and requests in progress,
// those that came through a [Gate] too. When they or ctx end, it calls Close.
func (p *Proxy) Shutdown(ctx context.Context) error {
	defer p.Close()
	if err := p.server.drain(ctx); err != nil {
		return err
	}
	return waitUntil(ctx, p.flows.isIdle)
}

// Abort is for just before the clients are killed, when their kernel will end
// their streams as if they were whole. From now on such an end is passed on as a
// reset, and nothing new is opened. It closes nothing, so it is quick however
// much is open. Call [Proxy.Close] afterwards.
func (p *Proxy) Abort() {
	p.cancel()
	for _, f := range p.flows.all() {
		if f.isUploading() {
			f.notifyCut()
		}
	}
}

// Close ends all listeners and connections without waiting. It returns nil.
func (p *Proxy) Close() error {
	p.cancel()
	for _, f := range p.flows.all() {
		f.abort()
	}
	p.server.close()
	return nil
}
