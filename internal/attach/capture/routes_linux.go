package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// A connection needs a route and a source address before any rule sees it. Where a
// namespace has none, lo gets these. They rank below all that an engine may add later.
var (
	dummy4, dummy6 = netip.MustParseAddr("192.0.0.8"), netip.MustParseAddr("100:0:0:1::8") // RFC 7600, RFC 9780
	every4, every6 = netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")
	synthetic      = netip.MustParsePrefix("198.18.0.0/15")
)

const (
	loopbackIndex  uint32 = 1
	fallbackMetric uint32 = 1<<32 - 2
	// routeProtocol is unassigned, and tells our routes from any other.
	routeProtocol = 0xeb
)

// A layout is what a namespace has besides our own additions.
type layout struct {
	// links has the interfaces that could lead out, by index.
	links       map[uint32]string
	addresses   map[uint32][]netip.Prefix
	hasDefault4 bool
}

func survey(routes netsetup.Netlink) (layout, error) {
	found := layout{links: map[uint32]string{}, addresses: map[uint32][]netip.Prefix{}}
	// Tunnel modules give every namespace an idle device of these kinds.
	idle := []uint16{unix.ARPHRD_LOOPBACK, unix.ARPHRD_TUNNEL, unix.ARPHRD_TUNNEL6, unix.ARPHRD_SIT, unix.ARPHRD_IPGRE, unix.ARPHRD_IP6GRE}
	return found, errors.Join(
		dump(routes, unix.RTM_GETLINK, func(link unix.IfInfomsg, attributes map[uint16][]byte) {
			if !slices.Contains(idle, link.Type) || link.Type != unix.ARPHRD_LOOPBACK && link.Flags&unix.IFF_UP != 0 {
				found.links[uint32(link.Index)] = unix.ByteSliceToString(attributes[unix.IFLA_IFNAME])
			}
		}),
		dump(routes, unix.RTM_GETADDR, func(address unix.IfAddrmsg, attributes map[uint16][]byte) {
			if addr, ok := netip.AddrFromSlice(attributes[unix.IFA_ADDRESS]); ok && address.Index != loopbackIndex {
				found.addresses[address.Index] = append(found.addresses[address.Index], netip.PrefixFrom(addr, int(address.Prefixlen)))
			}
		}),
		dump(routes, unix.RTM_GETROUTE, func(route unix.RtMsg, _ map[uint16][]byte) {
			if route.Family == unix.AF_INET && route.Dst_len == 0 && route.Table == unix.RT_TABLE_MAIN && route.Protocol != routeProtocol {
				found.hasDefault4 = true
			}
		}),
	)
}

func dump[Head comparable](routes netsetup.Netlink, kind netlink.HeaderType, each func(Head, map[uint16][]byte)) error {
	var head Head
	request := netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Dump}, Data: netsetup.Encode(head)}
	return routes.Exchange([]netlink.Message{request}, func(data []byte) {
		if length, err := binary.Decode(data, binary.NativeEndian, &head); err == nil {
			each(head, attributesOf(data[length:]))
		}
	})
}

func attributesOf(data []byte) map[uint16][]byte {
	byType := map[uint16][]byte{}
	list, _ := netlink.UnmarshalAttributes(data) // the kernel wrote it
	for _, attribute := range list {
		byType[attribute.Type&^netlink.Nested] = attribute.Data
	}
	return byType
}

func (l layout) isLoopbackOnly() bool { return len(l.links) == 0 }

func (l layout) prefixesOf(name string) []netip.Prefix {
	for index, other := range l.links {
		if other == name {
			return l.addresses[index]
		}
	}
	return nil
}

// addFallbacks gives a sidecar a route for synthetic addresses alone, so that its own dials fail where they would have.
func addFallbacks(routes netsetup.Netlink, found layout, isSidecar bool) error {
	link := unix.IfInfomsg{Index: int32(loopbackIndex), Flags: unix.IFF_UP, Change: unix.IFF_UP}
	err := routes.Request(unix.RTM_NEWLINK, 0, netsetup.Encode(link))
	if err == nil && !found.hasDefault4 {
		to := every4
		if isSidecar {
			to = synthetic
		}
		err = errors.Join(changeAddress(routes, unix.RTM_NEWADDR, dummy4), changeRoute(routes, unix.RTM_NEWROUTE, to, dummy4))
	}
	// IPv6 may be switched off.
	if err == nil && found.isLoopbackOnly() && !isSidecar && changeAddress(routes, unix.RTM_NEWADDR, dummy6) == nil {
		err = changeRoute(routes, unix.RTM_NEWROUTE, every6, dummy6)
	}
	if err != nil {
		return fmt.Errorf("cannot give the network a route to egressbox: %w", err)
	}
	return nil
}

// removeFallbacks takes an address off only if a route of ours came with it.
func removeFallbacks(routes netsetup.Netlink) (err error) {
	for to, source := range map[netip.Prefix]netip.Addr{every4: dummy4, synthetic: dummy4, every6: dummy6} {
		if changeRoute(routes, unix.RTM_DELROUTE, to, source) == nil {
			err = errors.Join(err, changeAddress(routes, unix.RTM_DELADDR, source))
		}
	}
	return err
}

func familyOf(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// change takes what an earlier process of ours has added as done.
func change(routes netsetup.Netlink, kind netlink.HeaderType, head []byte, attributes ...netlink.Attribute) error {
	var flags netlink.HeaderFlags
	if kind == unix.RTM_NEWADDR || kind == unix.RTM_NEWROUTE {
		flags = netlink.Create | netlink.Excl
	}
	if err := routes.Request(kind, flags, head, attributes...); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func changeAddress(routes netsetup.Netlink, kind netlink.HeaderType, addr netip.Addr) error {
	head := unix.IfAddrmsg{Family: familyOf(addr), Prefixlen: uint8(addr.BitLen()), Flags: unix.IFA_F_NODAD, Index: loopbackIndex}
	return change(routes, kind, netsetup.Encode(head), netlink.Attribute{Type: unix.IFA_LOCAL, Data: addr.AsSlice()})
}

func changeRoute(routes netsetup.Netlink, kind netlink.HeaderType, to netip.Prefix, source netip.Addr) error {
	head := unix.RtMsg{
		Family: familyOf(source), Dst_len: uint8(to.Bits()), Table: unix.RT_TABLE_MAIN, Protocol: routeProtocol, Scope: unix.RT_SCOPE_LINK, Type: unix.RTN_UNICAST,
	}
	if source.Is6() {
		head.Type = unix.RTN_LOCAL // any other on lo refuses all
	}
	return change(routes, kind, netsetup.Encode(head),
		netlink.Attribute{Type: unix.RTA_DST, Data: to.Addr().AsSlice()},
		netlink.Attribute{Type: unix.RTA_OIF, Data: netsetup.Encode(loopbackIndex)},
		netlink.Attribute{Type: unix.RTA_PRIORITY, Data: netsetup.Encode(fallbackMetric)},
		netlink.Attribute{Type: unix.RTA_PREFSRC, Data: source.AsSlice()})
}
