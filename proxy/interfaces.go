package proxy

import (
	"net"
	"net/netip"
	"sync"
	"time"
)

const ownAddressLifetime = 2 * time.Second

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
