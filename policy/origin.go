package policy

import "net/netip"

// An Origin is the socket that caused an [Event]. An address is zero if it is
// unknown, and an IPv4 address is never in its IPv6 form.
type Origin struct {
	// Client is the client's own address, and Server the one that it connected or sent to.
	Client, Server netip.AddrPort
	// Datagram is set for UDP.
	Datagram bool
}
