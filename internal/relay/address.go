package relay

import (
	"net"
	"net/netip"
)

// AddrPort returns a TCP or UDP address, with IPv4 in its own form. Any other address gives zero.
func AddrPort(addr net.Addr) netip.AddrPort {
	ip, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	at := ip.AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}
