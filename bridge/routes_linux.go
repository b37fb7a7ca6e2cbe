package bridge

import (
	"fmt"
	"math"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// loopbackIndex is lo's number in every network namespace.
const loopbackIndex uint32 = 1

func setLoopbackUp(routes netsetup.Netlink) error {
	link := unix.IfInfomsg{Index: int32(loopbackIndex), Flags: unix.IFF_UP, Change: unix.IFF_UP}
	if err := routes.Request(unix.RTM_NEWLINK, 0, netsetup.Encode(link)); err != nil {
		return fmt.Errorf("cannot configure the sandbox's loopback: %w", err)
	}
	return nil
}

// enableBigTCP lets IPv4 carry bulk data in packets of up to 512 KiB (BIG TCP),
// since the cost of a download is nearly all per packet. Before Linux 6.3 it does nothing.
func enableBigTCP(routes netsetup.Netlink) {
	const largest uint32 = 8 * math.MaxUint16
	_ = routes.Request(unix.RTM_NEWLINK, 0, netsetup.Encode(unix.IfInfomsg{Index: int32(loopbackIndex)}),
		netlink.Attribute{Type: unix.IFLA_GSO_IPV4_MAX_SIZE, Data: netsetup.Encode(largest)})
}

func addAddress(routes netsetup.Netlink, f family) error {
	address := unix.IfAddrmsg{Family: f.domain, Prefixlen: uint8(f.own.BitLen()), Flags: unix.IFA_F_NODAD, Index: loopbackIndex}
	err := routes.Request(unix.RTM_NEWADDR, netlink.Create|netlink.Excl, netsetup.Encode(address),
		netlink.Attribute{Type: unix.IFA_LOCAL, Data: f.own.AsSlice()})
	if err != nil {
		return fmt.Errorf("cannot give the sandbox an address: %w", err)
	}
	return nil
}

// routeAllToLoopback makes every address local. Clients speak as our own
// address, so that replies to them are not captured in turn.
func routeAllToLoopback(routes netsetup.Netlink, f family) error {
	route := unix.RtMsg{
		Family: f.domain, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT,
		Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
	}
	err := routes.Request(unix.RTM_NEWROUTE, netlink.Create|netlink.Excl, netsetup.Encode(route),
		netlink.Attribute{Type: unix.RTA_OIF, Data: netsetup.Encode(loopbackIndex)},
		netlink.Attribute{Type: unix.RTA_PREFSRC, Data: f.own.AsSlice()}, unpaced())
	if err != nil {
		return fmt.Errorf("cannot add the sandbox's default route: %w", err)
	}
	return nil
}

// unpaced gives a route's senders Reno, since BBR would pace loopback with a timer for every packet. See [netsetup.Listen].
func unpaced() netlink.Attribute {
	metrics, _ := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.RTAX_CC_ALGO, Data: []byte("reno\x00")}}) // it is short enough
	return netlink.Attribute{Type: unix.RTA_METRICS, Data: metrics}
}

// unpaceLocalhost replaces the kernel's route to 127.0.0.1 with an unpaced one. If that fails, uploads are only slower.
func unpaceLocalhost(routes netsetup.Netlink) {
	route := unix.RtMsg{
		Family: unix.AF_INET, Dst_len: uint8(loopback4.BitLen()), Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_KERNEL,
		Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
	}
	_ = routes.Request(unix.RTM_NEWROUTE, netlink.Replace, netsetup.Encode(route),
		netlink.Attribute{Type: unix.RTA_DST, Data: loopback4.AsSlice()},
		netlink.Attribute{Type: unix.RTA_OIF, Data: netsetup.Encode(loopbackIndex)},
		netlink.Attribute{Type: unix.RTA_PREFSRC, Data: loopback4.AsSlice()}, unpaced())
}
