package testnet

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// originRanges are documentation ranges, which egressbox counts as public.
var originRanges = []netip.Prefix{
	netip.MustParsePrefix("198.51.100.0/24"),
	netip.MustParsePrefix("203.0.113.0/24"),
	netip.MustParsePrefix("2001:db8::/64"),
}

const addressesPerRange = 254

// registry holds the hosts of the running tests. Its lock also guards their fields.
var registry = struct {
	sync.Mutex
	byName    map[string]*Host // lower case, with the last dot
	byAddress map[netip.Addr]*Host
	made      int
	queries   []Query
}{byName: map[string]*Host{}, byAddress: map[netip.Addr]*Host{}}

var nameReleased = sync.NewCond(&registry)

// A Host is a machine on the far side that belongs to one test. Its name
// resolves to both its addresses, and nothing listens until the test says so.
type Host struct {
	Name       string
	IPv4, IPv6 netip.Addr

	t             T
	records       []dns.RR
	record        Record
	flows         map[flowKey]*flow
	droppedBefore int
	unrecorded    bool
}

// NewHost returns a host with a name of its own, such as host7.test.
func NewHost(t T) *Host {
	t.Helper()
	return ClaimHost(t)
}

// ClaimHost returns a host under fixed names, such as github.com; the first is
// its Name. It waits until no other test holds any of them, so a test must claim
// all its fixed names in one call, or always in the same order.
func ClaimHost(t T, names ...string) *Host {
	t.Helper()
	need(t)
	h := &Host{t: t, flows: map[flowKey]*flow{}, droppedBefore: drainTap()}
	h.unrecorded = h.droppedBefore < 0
	must(t, h.register(names))
	t.Cleanup(h.release)
	return h
}

func (h *Host) register(names []string) error {
	registry.Lock()
	defer registry.Unlock()
	for slices.ContainsFunc(names, func(name string) bool { return registry.byName[dns.CanonicalName(name)] != nil }) {
		nameReleased.Wait()
	}
	if err := h.takeAddresses(); err != nil {
		return err
	}
	if len(names) == 0 {
		names = []string{fmt.Sprintf("host%d.test", registry.made)}
	}
	h.Name = names[0]
	for _, name := range names {
		registry.byName[dns.CanonicalName(name)] = h
		h.addAddresses(name, h.IPv4, h.IPv6)
	}
	return nil
}

// takeAddresses goes round the IPv4 ranges, so that an address rests before it is used again.
func (h *Host) takeAddresses() error {
	for range 2 * addressesPerRange {
		number := registry.made % (2 * addressesPerRange)
		registry.made++
		v4, v6 := originRanges[number/addressesPerRange].Addr().As4(), originRanges[2].Addr().As16()
		v4[3] = byte(number%addressesPerRange + 1)
		v6[14], v6[15] = v4[2], v4[3]
		if h.IPv4, h.IPv6 = netip.AddrFrom4(v4), netip.AddrFrom16(v6); registry.byAddress[h.IPv4] == nil {
			registry.byAddress[h.IPv4], registry.byAddress[h.IPv6] = h, h
			return nil
		}
	}
	return fmt.Errorf("more than %d hosts at once", 2*addressesPerRange)
}

func (h *Host) release() {
	registry.Lock()
	defer registry.Unlock()
	for name, owner := range registry.byName {
		if owner == h {
			delete(registry.byName, name)
		}
	}
	delete(registry.byAddress, h.IPv4)
	delete(registry.byAddress, h.IPv6)
	nameReleased.Broadcast()
}

// ownerOf returns the host that holds name or the nearest name above it.
func ownerOf(name string) *Host {
	name = dns.CanonicalName(name)
	for _, start := range dns.Split(name) {
		if h := registry.byName[name[start:]]; h != nil {
			return h
		}
	}
	return nil
}

func (h *Host) addAddresses(name string, addrs ...netip.Addr) {
	for _, addr := range addrs {
		header := dns.RR_Header{Name: dns.CanonicalName(name), Rrtype: dns.TypeA, Class: dns.ClassINET}
		if addr.Is4() {
			h.records = append(h.records, &dns.A{Hdr: header, A: addr.AsSlice()})
		} else {
			header.Rrtype = dns.TypeAAAA
			h.records = append(h.records, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
}

// Subdomain makes LABELS.Name resolve to the host's addresses, and returns that
// name. The label "*" stands for every name below the host's.
func (h *Host) Subdomain(labels string) string {
	registry.Lock()
	defer registry.Unlock()
	name := labels + "." + h.Name
	h.addAddresses(name, h.IPv4, h.IPv6)
	return name
}

// ResolveTo replaces the addresses that Name resolves to: one family alone,
// another host's, or loopback. With none, the name does not exist.
func (h *Host) ResolveTo(addrs ...netip.Addr) *Host {
	registry.Lock()
	defer registry.Unlock()
	h.records = slices.DeleteFunc(h.records, func(record dns.RR) bool {
		header := record.Header()
		return header.Name == dns.CanonicalName(h.Name) && (header.Rrtype == dns.TypeA || header.Rrtype == dns.TypeAAAA)
	})
	h.addAddresses(h.Name, addrs...)
	return h
}

// AddRecords takes lines of a zone file, in which names are relative to Name:
//
//	h.AddRecords(`@ TXT "hello"`, `@ MX 10 mail`, `_ldap._tcp SRV 0 0 389 @`)
func (h *Host) AddRecords(lines ...string) *Host {
	h.t.Helper()
	parser := dns.NewZoneParser(strings.NewReader(strings.Join(lines, "\n")+"\n"), h.Name, "")
	parser.SetDefaultTTL(0)
	registry.Lock()
	for record, ok := parser.Next(); ok; record, ok = parser.Next() {
		h.records = append(h.records, record)
	}
	registry.Unlock()
	must(h.t, parser.Err())
	return h
}
