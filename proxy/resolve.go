package proxy

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/policy"
)

const (
	nameLifetime       = 10 * time.Second
	ownAddressLifetime = 2 * time.Second
)

type systemResolver struct{}

func (systemResolver) LookupNetIP(ctx context.Context, network, rooted string) ([]netip.Addr, error) {
	// Go finds a name of one label in the hosts file only without its dot. A
	// resolver that cannot dial reads that file, and tries no search list.
	if bare := strings.TrimSuffix(rooted, "."); !strings.Contains(bare, ".") {
		hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.ErrUnsupported
		}}
		if addrs, err := hostsFile.LookupNetIP(ctx, network, bare); err == nil {
			return addrs, nil
		}
	}
	return net.DefaultResolver.LookupNetIP(ctx, network, rooted)
}

// A nameCache holds look-ups that are in flight or have lately succeeded.
type nameCache struct {
	mu       sync.Mutex
	lookups  map[policy.Host]*lookup
	inFlight int
}

type lookup struct {
	done    chan struct{} // closed once addrs and err are set
	addrs   []netip.Addr
	err     error
	expires time.Time // under the cache's lock; zero while in flight
}

// resolve returns at least one address, or an error.
func (p *Proxy) resolve(ctx context.Context, host policy.Host) ([]netip.Addr, error) {
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, nil
	}
	if host.IsLocalhost() {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	l, isNew := p.names.join(host)
	if l == nil {
		return nil, overLimit("too many names are being looked up")
	}
	if isNew {
		go p.lookUp(host, l)
	}
	select {
	case <-l.done:
		return l.addrs, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// lookUp belongs to no one client, since others may come to wait for it.
func (p *Proxy) lookUp(host policy.Host, l *lookup) {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	defer func() {
		if fault := recover(); fault != nil {
			p.notices.send(panicNotice(fault))
		}
		if len(l.addrs) == 0 && l.err == nil {
			l.err = &net.DNSError{Name: host.String(), IsTimeout: ctx.Err() != nil}
		}
		p.names.settle(host, l)
	}()
	addrs, err := p.options.Resolver.LookupNetIP(ctx, "ip", host.String()+".")
	if err != nil {
		network, isNetwork := errors.AsType[net.Error](err)
		l.err = &net.DNSError{UnwrapErr: err, Name: host.String(), IsTimeout: isNetwork && network.Timeout()}
		return
	}
	for _, addr := range alternateFamilies(addrs) {
		if len(l.addrs) < maxAddresses {
			l.addrs = append(l.addrs, addr.Unmap().WithZone(""))
		}
	}
}

// alternateFamilies keeps the resolver's order within IPv4 and IPv6 (RFC 8305).
func alternateFamilies(addrs []netip.Addr) []netip.Addr {
	var first, second, mixed []netip.Addr
	for _, addr := range addrs {
		if addr.Unmap().Is4() == addrs[0].Unmap().Is4() {
			first = append(first, addr)
		} else {
			second = append(second, addr)
		}
	}
	for len(first) > 0 {
		mixed = append(mixed, first[0])
		if first = first[1:]; len(second) > 0 {
			first, second = second, first
		}
	}
	return mixed
}

// join returns nil if a new look-up is needed and too many are in flight.
func (c *nameCache) join(host policy.Host) (l *lookup, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lookups[host]; l != nil && (l.expires.IsZero() || time.Until(l.expires) > 0) {
		return l, false
	}
	if c.inFlight >= maxLookups {
		return nil, false
	}
	if c.lookups == nil {
		c.lookups = map[policy.Host]*lookup{}
	}
	if len(c.lookups) >= maxCachedNames {
		maps.DeleteFunc(c.lookups, func(_ policy.Host, l *lookup) bool { return !l.expires.IsZero() })
	}
	l = &lookup{done: make(chan struct{})}
	c.lookups[host] = l
	c.inFlight++
	return l, true
}

func (c *nameCache) settle(host policy.Host, l *lookup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	l.expires = time.Now().Add(nameLifetime)
	if l.err != nil {
		delete(c.lookups, host)
	}
	close(l.done)
}

// ownAddresses remembers the addresses of this machine's interfaces for a moment.
type ownAddresses struct {
	mu      sync.Mutex
	set     map[netip.Addr]bool // replaced, never changed
	expires time.Time
}

func (o *ownAddresses) current() (map[netip.Addr]bool, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Until(o.expires) > 0 {
		return o.set, nil
	}
	listed, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	o.set, o.expires = map[netip.Addr]bool{}, time.Now().Add(ownAddressLifetime)
	for _, each := range listed {
		if network, ok := each.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			o.set[addr.Unmap()] = true
		}
	}
	return o.set, nil
}
