package proxy

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/policy"
)

const nameLifetime = 10 * time.Second

// A nameCache holds look-ups that are in flight or have lately succeeded.
type nameCache struct {
	mu       sync.Mutex
	lookups  map[lookupKey]*lookup
	inFlight int
}

type lookupKey struct {
	host   policy.Host
	rooted bool
}

type lookup struct {
	done    chan struct{} // closed once addrs and err are set
	addrs   []netip.Addr
	foundAs policy.Host
	err     error
	expires time.Time // under the cache's lock; zero while in flight
}

// resolve returns at least one address and the name that has it, or an error.
func (p *Proxy) resolve(ctx context.Context, host policy.Host, spelt spelling) ([]netip.Addr, policy.Host, error) {
	if spelt.address.IsValid() {
		return []netip.Addr{spelt.address}, spelt.foundAs, nil
	}
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, host, nil
	}
	if host.IsLocalhost() {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, host, nil
	}
	key := lookupKey{host, spelt.rooted}
	l, isNew := p.names.join(key)
	if l == nil {
		return nil, host, overLimit("too many names are being looked up")
	}
	if isNew {
		go p.lookUp(key, l)
	}
	select {
	case <-l.done:
		return l.addrs, l.foundAs, l.err
	case <-ctx.Done():
		return nil, host, ctx.Err()
	}
}

// lookUp belongs to no one client, since others may come to wait for it.
func (p *Proxy) lookUp(key lookupKey, l *lookup) {
	host := key.host
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	defer func() {
		if len(l.addrs) == 0 && l.err == nil {
			l.err = &net.DNSError{Name: host.String(), IsTimeout: ctx.Err() != nil}
		}
		p.names.finish(key, l)
	}()
	defer p.server.notices.Recover(droppedConnection)
	search := p.expansions
	if key.rooted {
		search.Expand = nil
	}
	var (
		addrs []netip.Addr
		err   error
	)
	l.foundAs, err = search.Find(host, func(name policy.Host) (err error) {
		if addrs, err = p.options.Resolver.LookupNetIP(ctx, "ip", name.String()+"."); err == nil && len(addrs) == 0 {
			return hostlookup.ErrNotFound
		}
		return err
	})
	if err != nil {
		network, isNetwork := errors.AsType[net.Error](err)
		l.err = &net.DNSError{UnwrapErr: err, Name: host.String(), IsNotFound: hostlookup.IsNotFound(err), IsTimeout: isNetwork && network.Timeout()}
		return
	}
	for _, addr := range alternateFamilies(addrs)[:min(len(addrs), maxAddresses)] {
		l.addrs = append(l.addrs, addr.Unmap().WithZone(""))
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
func (c *nameCache) join(key lookupKey) (l *lookup, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lookups[key]; l != nil && (l.expires.IsZero() || time.Until(l.expires) > 0) {
		return l, false
	}
	if c.inFlight >= maxLookups {
		return nil, false
	}
	if len(c.lookups) >= maxCachedNames {
		maps.DeleteFunc(c.lookups, func(_ lookupKey, l *lookup) bool { return !l.expires.IsZero() })
	}
	l = &lookup{done: make(chan struct{})}
	c.lookups[key] = l
	c.inFlight++
	return l, true
}

func (c *nameCache) finish(key lookupKey, l *lookup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	l.expires = time.Now().Add(nameLifetime)
	if l.err != nil {
		delete(c.lookups, key)
	}
	close(l.done)
}
