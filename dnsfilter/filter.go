// Package dnsfilter is a sandbox's DNS server. A name that is not allowed never
// reaches another resolver, so look-ups cannot carry data out.
//
//	filter := dnsfilter.New(dnsfilter.Options{Decider: rules})
//	defer filter.Close()
//	go filter.ServeUDP(conn)
//	p := proxy.New(proxy.Options{Decider: rules, NameOf: filter.NameOf})
//
// For the whole job of running a command, see [github.com/egressbox/egressbox].
//
// A name that is allowed, or that an approver could still allow, gets an address
// of its own from 198.18.0.0/15. [Filter.NameOf] maps it back when the connection
// comes. An address is never given to a second name. AAAA, HTTPS and all other
// types but SRV, TXT and MX get an empty answer. A blocked name gets NXDOMAIN
// with an Extended DNS Error. Reverse look-ups, localhost and the names below it
// are answered here, and are not reported.
//
// SRV, TXT and MX queries go upstream, built afresh, for allowed names only. A
// rule for NAME also covers a fixed list of well-known prefixes, such as
// _mongodb._tcp.NAME and _dmarc.NAME. Any other prefix could spell out data, so
// it needs a rule that matches the whole name.
//
// One Filter holds at most 65,536 allowed names, 16,384 undecided names, 256
// upstream look-ups in flight and 128 TCP connections. Past a limit it refuses,
// and reports [policy.ReasonLimit].
package dnsfilter

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/internal/namesearch"
	"github.com/egressbox/egressbox/internal/notice"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxAllowedNames  = 65536
	maxDeferredNames = 16384
	maxLookups       = 256
	maxConnections   = 128  // over TCP; a further one is closed
	maxQuerySize     = 4096 // no more is read, and a TCP connection is closed

	// lookupTimeout leaves time to try a second name server.
	lookupTimeout = 12 * time.Second
	idleTimeout   = 10 * time.Second
)

// A Resolver finds a name's addresses, as [net.Resolver] does. Names end in a dot.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Options configures a [Filter]. The functions are called concurrently, and must not wait.
type Options struct {
	// Decider judges names, by Check with port 0 alone. If it is nil, all are blocked.
	Decider policy.Decider
	// Report receives each decision before the client does, with Run left empty.
	// The A, AAAA and HTTPS queries of one look-up make one event.
	Report func(policy.Event)
	// ReportFrom, if set, is used in place of Report. It also gets the socket
	// that sent the look-up's first query.
	ReportFrom func(policy.Event, policy.Origin)
	// Program finds [policy.Event.Process] for a refusal that Search delays, while the client still has its socket.
	Program func(policy.Origin) *policy.Process
	// Resolver tells whether an allowed name exists. The default is the system's,
	// with its hosts file and without its search list.
	Resolver Resolver
	// Nameservers answer SRV, TXT and MX queries. The default is those that
	// /etc/resolv.conf names at the time of the query.
	Nameservers []netip.AddrPort
	// Proxied reports whether a host is reached through an upstream proxy. Such
	// a name gets its address without a look-up.
	Proxied func(policy.Host) bool
	// Names is used in place of the filter's own table, and of its limits on names.
	Names NameTable
	// IPv6 is for a client that has no IPv4. AAAA then gets the name's address
	// as the end of one in 2001:2::/96, and A gets an empty answer.
	IPv6 bool
	// Search is the client's search list. A name that ends in one of these domains and is
	// not allowed gets NXDOMAIN, even if it is undecided, unless the client has just
	// expanded that very name. It is reported a second later, and only if the
	// queries around it do not show it to be an expansion of another name.
	Search []string
	// Expand returns the names that a search list makes of a name, with itself, in the order to try them.
	// One that is denied is never looked up, and nor is one that is not allowed if only a wildcard allows
	// the name. A name of one label that no rule decides stands for an expansion that is allowed.
	Expand func(name string) []string
	// Notify gets lines for the user about faults that are not decisions. They
	// are printable and few, and do not repeat within a minute.
	Notify func(string)
}

// A Filter answers one sandbox's queries. Its methods are safe for concurrent use.
type Filter struct {
	options    Options
	searches   searches
	expansions namesearch.Search
	existence  existenceCache
	repeats    repeatFilter
	notices    notice.Limiter

	lookups, connections *semaphore.Weighted

	ctx    context.Context
	cancel context.CancelFunc
	// closing keeps work from being added to running once Close waits for it.
	closing sync.Mutex
	running sync.WaitGroup
}

// New returns a Filter. It does no I/O and starts no goroutine.
func New(options Options) *Filter {
	if options.Decider == nil {
		options.Decider = policy.Compile(policy.Settings{Mode: policy.Off})
	}
	if options.Resolver == nil {
		options.Resolver = hostlookup.Resolver{}
	}
	if options.Names == nil {
		options.Names = new(nameTable)
	}
	f := &Filter{
		searches:    searches{list: hostlookup.NewSearchList(options.Search)},
		expansions:  namesearch.Search{Expand: options.Expand, Decider: options.Decider},
		options:     options,
		notices:     notice.Limiter{Notify: options.Notify},
		lookups:     semaphore.NewWeighted(maxLookups),
		connections: semaphore.NewWeighted(maxConnections),
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// NameOf returns the host that a synthetic address stands for. The address of
// [policy.HostAlias] stands for localhost.
func (f *Filter) NameOf(addr netip.Addr) (policy.Host, bool) {
	switch addr = asIPv4(addr); {
	case addr == aliasAddress:
		return policy.HostFromAddr(loopback4), true
	case !hostlookup.Synthetic4.Contains(addr):
		return policy.Host{}, false
	}
	return f.options.Names.HostAt(addr)
}

// Close closes every socket and abandons the look-ups in flight. No event is
// reported after it returns. NameOf goes on working.
func (f *Filter) Close() error {
	f.closing.Lock()
	f.cancel()
	f.closing.Unlock()
	f.running.Wait()
	return nil
}
