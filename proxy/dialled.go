package proxy

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/namesearch"
	"github.com/egressbox/egressbox/policy"
)

// dialledNames remembers the addresses of the names that were dialled, because servers send their
// clients on by address: FTP in passive mode, redirects, the members of a cluster.
type dialledNames struct {
	mu sync.Mutex
	// Once newer is full it replaces older, so an address in use is never the one to go.
	newer, older map[netip.Addr][]dialledName // the latest first
}

type dialledName struct {
	name, foundAs policy.Host
	until         time.Time
}

// add takes all the allowed addresses of a route that was dialled. Which of them
// won the race is chance, and a server reached by IPv6 still tells its IPv4 address.
func (d *dialledNames) add(r *route) {
	latest := dialledName{r.target.Host, r.foundAs, time.Now().Add(dialledLifetime)}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, address := range r.addresses {
		names, isNewer := d.newer[address.IP]
		if !isNewer {
			names = d.older[address.IP]
			if d.newer == nil || len(d.newer) >= maxDialledAddresses {
				d.newer, d.older = map[netip.Addr][]dialledName{}, d.newer
			}
		}
		names = slices.DeleteFunc(names, func(known dialledName) bool { return known.name == latest.name })
		d.newer[address.IP] = slices.Insert(names[:min(len(names), maxNamesOfAddress-1)], 0, latest)
	}
}

func (d *dialledNames) at(addr netip.Addr) []dialledName {
	d.mu.Lock()
	defer d.mu.Unlock()
	names, ok := d.newer[addr]
	if !ok {
		names = d.older[addr]
	}
	return slices.Clone(names)
}

// nameAt returns the name that an address counts as on a port, unless the rules decide on the address
// itself. Where names share it, one that is denied or must be intercepted comes before one that is allowed.
func (p *Proxy) nameAt(addr netip.Addr, port uint16) (chosen dialledName, found bool) {
	names := p.dialled.at(addr)
	if len(names) == 0 {
		return chosen, false
	}
	if verdict := p.options.Decider.Check(policy.Target{Host: policy.HostFromAddr(addr), Port: port}); verdict.Allows() || namesearch.IsRefusal(verdict) {
		return chosen, false
	}
	var isClaimed bool
	for _, known := range names {
		if time.Now().After(known.until) && !p.flows.isOpenTo(known.name, addr) {
			continue
		}
		target := policy.Target{Host: known.name, Port: port}
		switch verdict := p.options.Decider.Check(target); {
		case namesearch.IsRefusal(verdict), verdict.Reason == policy.ReasonRequestRule:
			return known, true
		case verdict.Allows() && (!found || !isClaimed && p.isClaimed(target)):
			chosen, found, isClaimed = known, true, p.isClaimed(target)
		}
	}
	return chosen, found
}

// isOpenTo reports whether a connection that was dialled for name, with addr among its addresses, is still open.
func (s *flowSet) isOpenTo(name policy.Host, addr netip.Addr) bool {
	return slices.ContainsFunc(s.all(), func(f *flow) bool {
		if f.target.Host != name {
			return false
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.ContainsFunc(f.grant.candidates, func(address policy.Address) bool { return address.IP == addr })
	})
}
