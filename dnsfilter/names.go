package dnsfilter

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/egressbox/egressbox/policy"
)

// Synthetic addresses are numbered through 198.18.0.0/15. Those that end in 0 or
// 255 are left out, since some clients take them for broadcast addresses.
const addressesPerBlock = 254

// aliasAddress is number 0. Names follow from number 1.
var aliasAddress = netip.AddrFrom4([4]byte{198, 18, 0, 1})

func addressAt(number int) netip.Addr {
	block := number / addressesPerBlock
	return netip.AddrFrom4([4]byte{198, byte(18 + block/256), byte(block), byte(number%addressesPerBlock + 1)})
}

func numberOf(addr netip.Addr) (int, bool) {
	if !addr.Is4() {
		return 0, false
	}
	octets := addr.As4()
	number := (int(octets[1]&1)*256+int(octets[2]))*addressesPerBlock + int(octets[3]) - 1
	return number, number >= 0 && addressAt(number) == addr
}

// A nameTable never forgets a name, because a client may keep an address for as
// long as it runs, whatever the TTL. Undecided names have a quota of their own.
type nameTable struct {
	mu                sync.RWMutex
	hosts             []policy.Host // hosts[i] has number i+1
	numbers           map[string]int
	allowed, deferred int
}

func (t *nameTable) assign(host policy.Host, allowed bool) (netip.Addr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if number, ok := t.numbers[host.String()]; ok {
		return addressAt(number), nil
	}
	used, limit, kind := &t.deferred, maxDeferredNames, "undecided"
	if allowed {
		used, limit, kind = &t.allowed, maxAllowedNames, "allowed"
	}
	if *used >= limit {
		return netip.Addr{}, fmt.Errorf("more than %d %s names in one run", limit, kind)
	}
	*used++
	if t.numbers == nil {
		t.numbers = map[string]int{}
	}
	t.hosts = append(t.hosts, host)
	t.numbers[host.String()] = len(t.hosts)
	return addressAt(len(t.hosts)), nil
}

func (t *nameTable) hostAt(addr netip.Addr) (policy.Host, bool) {
	if addr == aliasAddress {
		return policy.HostFromAddr(loopback4), true
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	number, ok := numberOf(addr)
	if !ok || number > len(t.hosts) {
		return policy.Host{}, false
	}
	return t.hosts[number-1], true
}
