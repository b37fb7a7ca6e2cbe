package dnsfilter

import (
	"net"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

// newReceiver learns which address each datagram was sent to, and replies from there.
func newReceiver(conn net.PacketConn) receiver {
	udp, ok := conn.(*net.UDPConn)
	if !ok {
		return plainReceiver(conn)
	}
	// Each fails on a socket of the other family.
	_ = ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true)
	_ = ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
	allowAnySource(udp)
	port := int(relay.AddrPort(udp.LocalAddr()).Port())
	control := slices.Concat(ipv4.NewControlMessage(ipv4.FlagDst), ipv6.NewControlMessage(ipv6.FlagDst))
	return func(buffer []byte) (datagram, error) {
		size, controlSize, _, client, err := udp.ReadMsgUDP(buffer, control)
		if err != nil {
			return datagram{}, err
		}
		origin, asked := policy.Origin{Client: relay.AddrPort(client), Datagram: true}, destination(control[:controlSize])
		if asked != nil {
			origin.Server = relay.AddrPort(&net.UDPAddr{IP: asked, Port: port})
		}
		return datagram{size, origin, func(reply []byte) { _, _, _ = udp.WriteMsgUDP(reply, sendFrom(asked), client) }}, nil
	}
}

// destination returns nil if control names none.
func destination(control []byte) net.IP {
	if v6 := new(ipv6.ControlMessage); v6.Parse(control) == nil && v6.Dst != nil {
		return v6.Dst
	}
	if v4 := new(ipv4.ControlMessage); v4.Parse(control) == nil {
		return v4.Dst
	}
	return nil
}

func sendFrom(source net.IP) (control []byte) {
	if source.To4() != nil {
		return (&ipv4.ControlMessage{Src: source}).Marshal()
	}
	return (&ipv6.ControlMessage{Src: source}).Marshal()
}

// allowAnySource lets an IPv6 socket reply from an address that is local only
// by route. IPv4 needs no permission for that, and refuses the option.
func allowAnySource(conn *net.UDPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_IPV6, unix.IPV6_FREEBIND, 1) })
	}
}
