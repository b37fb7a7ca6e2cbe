package testnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// farNamespace is a descriptor that stays open for the life of the process.
var farNamespace int

func onFarSide(work func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(farNamespace, unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

// A side is one end of the veth.
type side struct {
	link  string
	mac   net.HardwareAddr
	addrs [2]netip.Addr
}

func makeNetwork(options Options) error {
	near := side{"near", net.HardwareAddr{2, 0, 0, 0, 0, 1}, [2]netip.Addr{NearIPv4, NearIPv6}}
	far := side{"far", net.HardwareAddr{2, 0, 0, 0, 0, 2}, [2]netip.Addr{ResolverIPv4, ResolverIPv6}}
	err := onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			farNamespace, err = unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("making the far namespace: %w", err)
	}
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.HardwareAddr = near.link, near.mac
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = far.link, far.mac, netlink.NsFd(farNamespace)
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("making the veth: %w", err)
	}
	if err := onFarSide(func() error { return makeFarSide(far, near, options) }); err != nil {
		return fmt.Errorf("setting up the far side: %w", err)
	}
	link, err := near.bringUp(far)
	if err != nil {
		return fmt.Errorf("setting up the near side: %w", err)
	}
	for _, prefix := range originRanges {
		gateway := ResolverIPv4
		if prefix.Addr().Is6() {
			gateway = ResolverIPv6
		}
		if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link, Dst: ipNet(prefix), Gw: gateway.AsSlice()}); err != nil {
			return fmt.Errorf("adding the route to %s: %w", prefix, err)
		}
	}
	return nil
}

// makeFarSide makes every address in the origins' ranges local.
func makeFarSide(far, near side, options Options) error {
	link, err := far.bringUp(near)
	if err != nil {
		return err
	}
	const loopbackIndex = 1
	for _, prefix := range originRanges {
		err = errors.Join(err, netlink.RouteAdd(&netlink.Route{
			LinkIndex: loopbackIndex, Dst: ipNet(prefix), Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: unix.RT_SCOPE_HOST,
		}))
	}
	err = errors.Join(err, os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0), startResolver())
	if err != nil || options.Unrecorded {
		return err
	}
	return startTap(link)
}

// bringUp returns the link's index. The peer is a fixed neighbour, so that no packet waits for ARP.
func (s side) bringUp(peer side) (int, error) {
	link, err := netlink.LinkByName(s.link)
	if err != nil {
		return 0, err
	}
	index := link.Attrs().Index
	err = errors.Join(netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}), netlink.LinkSetUp(link))
	for i, bits := range []int{24, 64} {
		err = errors.Join(err,
			netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(s.addrs[i], bits)), Flags: unix.IFA_F_NODAD}),
			netlink.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: peer.addrs[i].AsSlice(), HardwareAddr: peer.mac}))
	}
	return index, err
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
