package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const threadNetwork = "/proc/thread-self/ns/net"

// A network is a namespace inside the test network.
type network struct{ file *os.File }

// do runs work, and starts its processes, in the namespace.
func (n network) do(work func() error) error {
	return elsewhere(func() error { return unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET) }, work)
}

func elsewhere(move, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNetwork)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := move(); err != nil {
		return err
	}
	defer func() { exitOn(unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)) }()
	return work()
}

func (s *session) newNetwork() (n network, err error) {
	s.undo = append(s.undo, func() { n.file.Close() })
	err = elsewhere(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		n.file, err = os.Open(threadNetwork)
		return errors.Join(err, netlink.LinkSetUp(linkNamed("lo")))
	})
	return n, err
}

// makeNetworks returns where attach runs, which like run is one veth from the origin, and where its client does.
func (s *session) makeNetworks(t testnet.T, w way) (machine, clients network, err error) {
	if machine, err = s.newNetwork(); err != nil {
		return machine, clients, err
	}
	const uplink = "machine"
	testnet.OnFarSide(t, func() error { return machine.plugIn(uplink, net.IPv4(10, 88, 0, 1), net.IPv4(10, 88, 0, 2)) })
	// The kernel takes a namespace down later, and the next session needs the name.
	s.undo = append(s.undo, func() { testnet.OnFarSide(t, func() error { return netlink.LinkDel(linkNamed(uplink)) }) })
	if err := machine.do(skipTimeWait); err != nil || w == asSidecar {
		return machine, machine, err
	}
	if clients, err = s.newNetwork(); err != nil || w == fromOutside {
		return machine, clients, err
	}
	// The sources are routed, since a thousand neighbours would fill the table that all namespaces share.
	const loopbackIndex = 1
	client, all := net.IPv4(10, 89, 0, 2), &net.IPNet{IP: sources.Addr().AsSlice(), Mask: net.CIDRMask(sources.Bits(), 32)}
	return machine, clients, errors.Join(
		machine.do(func() error {
			return errors.Join(clients.plugIn(gatewayDevice, net.IPv4(10, 89, 0, 1), client), netlink.RouteAdd(&netlink.Route{Dst: all, Gw: client}))
		}),
		clients.do(func() error {
			return netlink.RouteAdd(&netlink.Route{LinkIndex: loopbackIndex, Dst: all, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: unix.RT_SCOPE_HOST})
		}))
}

// plugIn makes the caller's namespace n's gateway, through a veth whose end there is device.
func (n network) plugIn(device string, gateway, address net.IP) error {
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = device, "eth0", netlink.NsFd(n.file.Fd())
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("making the veth %s: %w", device, err)
	}
	return errors.Join(bringUp(device, gateway), n.do(func() error {
		return errors.Join(bringUp(veth.PeerName, address), netlink.RouteAdd(&netlink.Route{Gw: gateway}))
	}))
}

func bringUp(device string, address net.IP) error {
	link := linkNamed(device)
	return errors.Join(netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: address, Mask: net.CIDRMask(24, 32)}}), netlink.LinkSetUp(link))
}

func linkNamed(name string) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}
}
