package netsetup

import (
	"encoding/binary"
	"net/netip"
)

// Package bridge exports Datagram and DatagramLog, so their fields and methods are public API.

// A Datagram is one that the rules refused. The zero value stands for some that came too fast to be told.
type Datagram struct {
	From, To netip.AddrPort
	// OpensQUIC says that it looks like the start of a QUIC connection.
	OpensQUIC bool
}

// parseDatagram takes the start of an IP packet that holds UDP. Where the ports cannot be found, they are 0.
func parseDatagram(packet []byte) (_ Datagram, ok bool) {
	const head4, head6, headUDP, udp = 20, 40, 8, 17
	var from, to netip.Addr
	var rest []byte
	switch {
	case len(packet) >= head4 && packet[0]>>4 == 4:
		from, to = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
		if isFirstFragment := binary.BigEndian.Uint16(packet[6:])&0x1fff == 0; isFirstFragment {
			rest = after(packet, 4*int(packet[0]&0xf))
		}
	case len(packet) >= head6 && packet[0]>>4 == 6:
		from, to, rest = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:])), packet[head6:]
		for next := packet[6]; next != udp && len(rest) >= 2; { // extension headers
			next, rest = rest[0], after(rest, 8+8*int(rest[1]))
		}
	default:
		return Datagram{}, false
	}
	if len(rest) < headUDP {
		return Datagram{From: netip.AddrPortFrom(from, 0), To: netip.AddrPortFrom(to, 0)}, true
	}
	// RFC 8999, section 5.1, and RFC 9000, section 14.1.
	const longHeader, leastInitial = 0x80, 1200
	return Datagram{
		From: netip.AddrPortFrom(from, binary.BigEndian.Uint16(rest)), To: netip.AddrPortFrom(to, binary.BigEndian.Uint16(rest[2:])),
		OpensQUIC: len(rest) > headUDP && rest[headUDP]&longHeader != 0 && binary.BigEndian.Uint16(rest[4:]) >= headUDP+leastInitial,
	}, true
}

func after(data []byte, length int) []byte { return data[min(length, len(data)):] }
