// Package bridge gives a process outside a sandbox the listening sockets inside it.
//
//	host, end, err := bridge.Pair() // init inherits end, and calls bridge.Offer(end)
//	network, err := bridge.Accept(host, nil)
//	defer network.Close()
//	err = p.Serve(network.Proxy[0])
//
// For the whole job of running a command, see [github.com/egressbox/egressbox].
//
// On Linux the sandbox's init calls [Offer], which makes unbound sockets in the
// sandbox's network namespace and passes them out over a socket pair. The
// process that made the sandbox calls [Accept]: it owns the sandbox's user
// namespace, so it can bind them and set up transparent capture without being
// root. The bridge copies no bytes, and makes no file.
//
// Only TCP and DNS are carried. The kernel completes a captured connection's
// handshake before anybody judges it.
package bridge

import (
	"errors"
	"io"
	"net"
	"net/netip"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// A PortRange holds the ports from First to Last.
type PortRange struct{ First, Last uint16 }

type (
	// A DatagramLog calls the function given to its Listen for each refused datagram. Its Flush
	// returns once that has heard of all that were sent. A nil one tells of none.
	DatagramLog = netsetup.DatagramLog
	// A Datagram has the addresses From and To, and OpensQUIC. The zero value stands for some that were lost in a flood.
	Datagram = netsetup.Datagram
)

// A Network is the host's side of a sandbox's network.
type Network struct {
	// Proxy accepts the connections to ProxyAddr.
	Proxy     []net.Listener
	ProxyAddr netip.AddrPort
	// Captured accepts every other TCP connection that would leave the sandbox.
	// A connection's LocalAddr is its destination.
	Captured []net.Listener
	// DNSPackets and DNSStreams get the queries sent to port 53 of any address.
	DNSPackets []*net.UDPConn
	DNSStreams []net.Listener
	// CaptureErr says why Captured is empty. The proxy port is then the only way out.
	CaptureErr error
	// Refused tells of the UDP that the kernel refuses. It is nil without capture, or after RefusedErr.
	Refused    *DatagramLog
	RefusedErr error

	inside  inside
	closers []io.Closer
}

// inside reaches the servers of a sandbox that has a loopback of its own.
type inside interface {
	dial(port uint16) (*net.TCPConn, error)
	listening() ([]uint16, error)
	socketInode(client, server netip.AddrPort, datagram bool) (uint64, error)
}

var errSharedLoopback = errors.New("the command shares the host's network")

// HasOwnLoopback reports whether servers inside are out of the host's sight, so
// that [Network.Dial] is the way to them.
func (n *Network) HasOwnLoopback() bool { return n.inside != nil }

// Dial connects to a port on the sandbox's loopback. What comes back is hostile.
func (n *Network) Dial(port uint16) (*net.TCPConn, error) {
	if n.inside == nil {
		return nil, errSharedLoopback
	}
	return n.inside.dial(port)
}

// Listening returns, in order, the TCP ports on which the sandbox's own programs listen.
func (n *Network) Listening() ([]uint16, error) {
	if n.inside == nil {
		return nil, errSharedLoopback
	}
	return n.inside.listening()
}

// SocketInode returns the inode of the socket inside the sandbox that has the address client,
// and is connected or has sent to server. It fails once that socket is closed. TCP needs
// the kernel module tcp_diag, and UDP, which datagram selects, needs udp_diag.
func (n *Network) SocketInode(client, server netip.AddrPort, datagram bool) (uint64, error) {
	if n.inside == nil {
		return 0, errSharedLoopback
	}
	return n.inside.socketInode(client, server, datagram)
}

// Close closes every socket. Connections already accepted stay open.
func (n *Network) Close() error {
	var errs []error
	for _, closer := range n.closers {
		if err := closer.Close(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
