// Package capture turns the traffic of a network that egressbox did not make to
// listeners of ours, and drops the rest. Its rules outlive the process on purpose.
//
// It redirects by NAT, where a sandbox has tproxy. Answering from port 53 would take
// NET_BIND_SERVICE, tproxy fails behind br_netfilter, and NAT needs no policy route.
package capture

import (
	"net"
	"net/netip"

	"github.com/egressbox/egressbox/bridge"
)

// A Target is a network. Exactly one of its first four fields is set.
type Target struct {
	// PID and Netns name another namespace.
	PID   int
	Netns string
	// Self is this process's own.
	Self bool
	// Interface is a bridge or tap device of this namespace.
	Interface string
	// SkipProcessCheck is for a caller that has judged the processes' capabilities itself.
	SkipProcessCheck bool
}

// Sockets are where the traffic arrives.
type Sockets struct {
	// Captured accepts every TCP connection but those for DNS. A connection's LocalAddr is its destination.
	Captured, DNSStreams []net.Listener
	DNSPackets           []*net.UDPConn
	// Refused tells of the UDP that the rules drop, unless it is nil.
	Refused *bridge.DatagramLog
	// Ports are theirs.
	Ports []uint16
}

// Close closes them all.
func (s *Sockets) Close() {
	s.Refused.Close()
	for _, listener := range append(s.Captured, s.DNSStreams...) {
		listener.Close()
	}
	for _, conn := range s.DNSPackets {
		conn.Close()
	}
}

// A Name is what a synthetic address stands for, to one client.
type Name struct {
	Client, Address netip.Addr
	Host            string
}

// PortRange is that of package bridge.
type PortRange = bridge.PortRange

// OwnMark is on a sidecar's own sockets, which its rules let pass.
const OwnMark = 0x65627831
