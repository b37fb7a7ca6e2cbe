package proxy

import (
	"net/netip"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/hostdial"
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
	set, err := hostdial.OwnAddresses()
	if err != nil {
		return nil, err
	}
	o.set, o.expires = set, time.Now().Add(ownAddressLifetime)
	return o.set, nil
}
