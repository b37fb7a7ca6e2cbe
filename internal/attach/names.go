package attach

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/egressbox/egressbox/internal/attach/capture"
	"github.com/egressbox/egressbox/policy"
)

// Synthetic addresses are those of 198.18.0.0/15 that end in neither 0 nor 255. The first is the host's alias.
const (
	addressesPerBlock = 254
	addressCount      = 512*addressesPerBlock - 1
	// maxNames is for all clients together, and bounds the kernel's memory.
	maxNames = 1 << 18
)

// A quota is what one client may be given by one process.
type quota struct{ allowed, undecided int }

// A nameStore outlives the process, as a client's memory of an address does.
type nameStore interface {
	Names() ([]capture.Name, error)
	AddName(capture.Name) error
}

// names never gives a client's address to a second name.
type names struct {
	store nameStore
	quota quota

	mu      sync.Mutex
	clients map[netip.Addr]*clientNames
	total   int
}

type clientNames struct {
	hosts map[netip.Addr]policy.Host
	used  quota
}

func newNames(store nameStore, isGateway bool) *names {
	n := &names{store: store, quota: quota{65536, 16384}, clients: map[netip.Addr]*clientNames{}}
	if isGateway {
		n.quota = quota{8192, 2048}
	}
	return n
}

// A view is one client's dnsfilter.NameTable, which takes no memory until it has a name.
type view struct {
	*names
	client netip.Addr
}

func (n *names) of(client netip.Addr) view {
	if !client.IsValid() {
		client = netip.IPv6Unspecified()
	}
	return view{n, client}
}

func (n *names) restore() error {
	stored, err := n.store.Names()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range stored {
		host, _ := policy.ParseHost(name.Host) // if not, the address stays taken, and stands for nothing
		n.add(name.Client, name.Address, host)
	}
	return err
}

// storeAgain is for a store that may have been emptied.
func (n *names) storeAgain() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for client, own := range n.clients {
		for address, host := range own.hosts {
			if err := n.store.AddName(capture.Name{Client: client, Address: address, Host: host.String()}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *names) add(client, address netip.Addr, host policy.Host) {
	if n.clients[client] == nil {
		n.clients[client] = &clientNames{hosts: map[netip.Addr]policy.Host{}}
	}
	n.clients[client].hosts[address] = host
	n.total++
}

// Assign starts from a digest. So even after the rules were lost, as in a reboot, a name mostly gets its old address.
func (v view) Assign(host policy.Host, allowed bool) (netip.Addr, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var own clientNames
	if known := v.clients[v.client]; known != nil {
		own = *known
	}
	digest := sha256.Sum256([]byte(v.client.String() + " " + host.String()))
	number := int(binary.BigEndian.Uint32(digest[:]) % addressCount)
	for ; ; number = (number + 1) % addressCount {
		holder, isTaken := own.hosts[addressAt(number)]
		if holder == host {
			return addressAt(number), nil
		} else if !isTaken {
			break
		}
	}
	used, limit, kind := &own.used.undecided, v.quota.undecided, "undecided"
	if allowed {
		used, limit, kind = &own.used.allowed, v.quota.allowed, "allowed"
	}
	switch {
	case *used >= limit:
		return netip.Addr{}, fmt.Errorf("more than %d %s names", limit, kind)
	case v.total >= maxNames || len(own.hosts) >= addressCount*3/4:
		return netip.Addr{}, errors.New("no address is left; take the rules off, and attach again")
	}
	if err := v.store.AddName(capture.Name{Client: v.client, Address: addressAt(number), Host: host.String()}); err != nil {
		return netip.Addr{}, fmt.Errorf("cannot keep the address: %w", err)
	}
	*used++
	v.add(v.client, addressAt(number), host)
	v.clients[v.client].used = own.used
	return addressAt(number), nil
}

func (v view) HostAt(address netip.Addr) (host policy.Host, found bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if own := v.clients[v.client]; own != nil {
		host = own.hosts[address]
	}
	return host, host.IsValid()
}

func addressAt(number int) netip.Addr {
	block := (number + 1) / addressesPerBlock
	return netip.AddrFrom4([4]byte{198, byte(18 + block/256), byte(block), byte((number+1)%addressesPerBlock + 1)})
}
