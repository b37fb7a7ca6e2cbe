// Package egress puts together the way out of one sandbox, or of one client of
// the shared proxy: its rules, approvers, proxy, DNS filter, log and metrics.
package egress

import (
	"context"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/dnsfilter"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// Options describes whose traffic an [Egress] carries.
type Options struct {
	Settings *config.Settings
	Dirs     dirs.Dirs
	Sandbox  approvals.Sandbox
	// Terminal is the person at the keyboard. It may be nil.
	Terminal approvals.Approver
	// Writable reports whether a sandbox could have written a path. No reviewer is taken from there.
	Writable func(path string) bool
	// NoSaving, if set, says why an answer cannot be saved.
	NoSaving error
	// Notify tells the user of a fault.
	Notify func(string)
	// Observe, if set, hears of every event.
	Observe func(policy.Event)
	// Metrics, if set, counts beside serve.
	Metrics *metrics.Collector
	// OwnPorts are refused on this machine, whatever the rules say.
	OwnPorts []uint16
	// MaxConnections is as in [proxy.Options].
	MaxConnections int
	// Reload, if set, is called after a save in place of reading the files. It must call [Egress.Apply].
	Reload func() error
}

// An Egress is one way out.
type Egress struct {
	options  Options
	decider  decider
	upstream Upstream
	recorder *recorder

	// The proxy comes later than the rest: its interceptor needs Confirm and Report.
	proxy atomic.Pointer[proxy.Proxy]
	stop  []func() error
	// flush, if set, passes on what a sandbox sent just before it ended.
	flush func(context.Context) error

	reloading sync.Mutex
	settings  *config.Settings
}

// New joins serve, if there is one, and can ask questions at once.
func New(options Options) (*Egress, error) {
	settings := options.Settings
	e := &Egress{options: options, settings: settings}
	var err error
	if e.upstream, err = FindUpstream(settings.Network); err != nil {
		return nil, err
	}
	e.decider.Rules = NewRules(settings.Network.Policy, options.Dirs.State)
	e.decider.ownPorts = options.OwnPorts
	desk := approvals.Options{
		Sandbox: options.Sandbox, Timeout: settings.Approvals.Timeout,
		Rules: e.decider.Rules.Check, Save: e.save, Notify: options.Notify,
	}
	asks := settings.Approvals.Policy != config.AskNever
	if asks {
		if desk.Approvers, desk.Reviewer, err = configuredApprovers(settings.Approvals, options.Writable); err != nil {
			return nil, err
		}
	}
	e.recorder = newRecorder(&e.options)
	desk.Asked, desk.Ended = e.recorder.asked, e.recorder.ended
	if asks {
		if options.Terminal != nil {
			desk.Approvers = append(desk.Approvers, options.Terminal)
		}
		desk.Approvers = append(desk.Approvers, e.recorder.serve)
		e.recorder.serve.AwaitState(context.Background())
	}
	e.decider.desk = approvals.NewDesk(desk)
	return e, nil
}

// Confirm asks about one command or action.
func (e *Egress) Confirm(ctx context.Context, question approvals.Question) policy.Verdict {
	return e.decider.desk.Confirm(ctx, question)
}

// Report records a decision that was taken elsewhere.
func (e *Egress) Report(event policy.Event) { e.recorder.record(event) }

// Transport carries egressbox's own calls, through the upstream proxy if there is one.
func (e *Egress) Transport() http.RoundTripper {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		target, err := policy.ParseTarget(request.URL.Host, 443)
		if err != nil || e.upstream == nil {
			return nil, err
		}
		return e.upstream(target), nil
	}
	return transport
}

// Proxy makes the proxy, for a caller that has listeners of its own. Call it or
// [Egress.Serve], once. The interceptor may be nil.
func (e *Egress) Proxy(interceptor proxy.Interceptor) *proxy.Proxy {
	return e.newProxy(proxy.Options{Interceptor: interceptor})
}

func (e *Egress) newProxy(options proxy.Options) *proxy.Proxy {
	options.Decider, options.Upstream = e.decider, e.upstream
	options.Report, options.Meter, options.Notify = e.Report, e.recorder, e.options.Notify
	options.MaxConnections = e.options.MaxConnections
	made := proxy.New(options)
	e.proxy.Store(made)
	e.stop = append(e.stop, made.Close)
	return made
}

// Serve answers on a sandbox's sockets until Close. A password, if set, is asked of every client.
func (e *Egress) Serve(network *bridge.Network, password string, interceptor proxy.Interceptor) {
	options := proxy.Options{Interceptor: interceptor}
	if len(network.DNSPackets) > 0 {
		filter := dnsfilter.New(dnsfilter.Options{Decider: e.decider, Report: e.Report, Proxied: e.isProxied})
		e.stop = append(e.stop, filter.Close)
		options.NameOf = filter.NameOf
		serveEach(e, network.DNSStreams, filter.ServeTCP)
		serveEach(e, network.DNSPackets, func(conn *net.UDPConn) error { return filter.ServeUDP(conn) })
	}
	made := e.newProxy(options)
	serveEach(e, network.Captured, made.ServeCaptured)
	if password == "" {
		serveEach(e, network.Proxy, made.Serve)
		e.flush = func(ctx context.Context) error {
			return made.Flush(ctx, slices.Concat(network.Captured, network.Proxy)...)
		}
		return
	}
	gate := proxy.NewGate(func(_, given string) *proxy.Proxy {
		if subtle.ConstantTimeCompare([]byte(given), []byte(password)) != 1 {
			return nil
		}
		return made
	}, e.Report)
	e.stop = append(e.stop, gate.Close)
	serveEach(e, network.Proxy, gate.Serve)
	e.flush = func(ctx context.Context) error { return gate.Flush(ctx, network.Proxy...) }
}

func serveEach[Socket any](e *Egress, sockets []Socket, serve func(Socket) error) {
	for _, socket := range sockets {
		go func() {
			if err := serve(socket); err != nil {
				e.options.Notify("a part of the sandbox's network has stopped: " + err.Error())
			}
		}()
	}
}

func (e *Egress) isProxied(host policy.Host) bool {
	return e.upstream != nil && (e.upstream(policy.Target{Host: host, Port: 443}) != nil || e.upstream(policy.Target{Host: host, Port: 80}) != nil)
}

const flushTimeout = 2 * time.Second

// Close refuses what waits, ends what is open, and returns once the log and serve have every event.
func (e *Egress) Close() {
	e.decider.desk.Close()
	if e.flush != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		_ = e.flush(ctx) // what is left by then is cut
	}
	for _, stop := range e.stop {
		_ = stop() // they all return nil
	}
	e.recorder.close()
}
