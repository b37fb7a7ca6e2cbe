package dnsfilter

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/policy"
)

// A NameTable gives names their addresses. It is called concurrently, while queries and connections wait.
type NameTable interface {
	// Assign returns the address of a name that is allowed, or else undecided: one in 198.18.0.0/15
	// other than 198.18.0.1, which no other name ever gets. An error is reported as a limit.
	Assign(host policy.Host, allowed bool) (netip.Addr, error)
	// HostAt returns the name that was given an address.
	HostAt(netip.Addr) (policy.Host, bool)
}

// inClientsFamily takes a synthetic IPv4 address.
func (f *Filter) inClientsFamily(addr netip.Addr) netip.Addr {
	if !f.options.IPv6 {
		return addr
	}
	octets := hostlookup.Synthetic6.Addr().As16()
	copy(octets[12:], addr.AsSlice())
	return netip.AddrFrom16(octets)
}

// asIPv4 undoes inClientsFamily.
func asIPv4(addr netip.Addr) netip.Addr {
	if hostlookup.Synthetic6.Contains(addr) {
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr.Unmap()
}

// Synthetic addresses are numbered through 198.18.0.0/15. Those that end in 0 or
// 255 are left out, since some clients take them for broadcast addresses.
const addressesPerBlock = 254

// aliasAddress is number 0. Names follow from number 1.
var aliasAddress = netip.AddrFrom4([4]byte{198, 18, 0, 1})

func addressAt(number int) netip.Addr {
	block := number / addressesPerBlock
	return netip.AddrFrom4([4]byte{198, byte(18 + block/256), byte(block), byte(number%addressesPerBlock + 1)})
}

// A nameTable never forgets a name, because a client may keep an address for as
// long as it runs, whatever the TTL. Undecided names have a quota of their own.
type nameTable struct {
	mu                sync.RWMutex
	hosts             map[netip.Addr]policy.Host
	addrs             map[policy.Host]netip.Addr
	allowed, deferred int
}

func (t *nameTable) Assign(host policy.Host, allowed bool) (netip.Addr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if addr, ok := t.addrs[host]; ok {
		return addr, nil
	}
	used, limit, kind := &t.deferred, maxDeferredNames, "undecided"
	if allowed {
		used, limit, kind = &t.allowed, maxAllowedNames, "allowed"
	}
	if *used >= limit {
		return netip.Addr{}, fmt.Errorf("more than %d %s names in one run", limit, kind)
	}
	*used++
	if t.hosts == nil {
		t.hosts, t.addrs = map[netip.Addr]policy.Host{}, map[policy.Host]netip.Addr{}
	}
	addr := addressAt(len(t.hosts) + 1)
	t.hosts[addr], t.addrs[host] = host, addr
	return addr, nil
}

func (t *nameTable) HostAt(addr netip.Addr) (policy.Host, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	host, ok := t.hosts[addr]
	return host, ok
}
