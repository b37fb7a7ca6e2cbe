package attach

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/egressbox/egressbox/internal/relay"
)

// maxWaiting is for each of a client's queues.
const maxWaiting = 1024

// A queue stands in for a socket of one client's own. It holds memory only for what is waiting.
type queue[Item any] struct {
	mu      sync.Mutex
	arrived sync.Cond
	waiting []Item
	closed  bool
}

func (q *queue[Item]) offer(item Item) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || len(q.waiting) >= maxWaiting {
		return false
	}
	q.waiting = append(q.waiting, item)
	q.arrived.Signal()
	return true
}

func (q *queue[Item]) take() (item Item, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed && len(q.waiting) == 0 {
		q.arrived.Wait()
	}
	if q.closed {
		return item, net.ErrClosed
	}
	item, q.waiting[0] = q.waiting[0], item
	q.waiting = q.waiting[1:]
	return item, nil
}

func (q *queue[Item]) close() (left []Item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	left, q.waiting, q.closed = q.waiting, nil, true
	q.arrived.Broadcast()
	return left
}

type handedListener struct{ queue[net.Conn] }

func newHandedListener() *handedListener {
	l := &handedListener{}
	l.arrived.L = &l.mu
	return l
}

func (l *handedListener) Accept() (net.Conn, error) { return l.take() }
func (*handedListener) Addr() net.Addr              { return &net.TCPAddr{} }

func (l *handedListener) Close() error {
	for _, conn := range l.close() {
		relay.Reset(conn)
	}
	return nil
}

// A datagram is a query, and the address to reply to.
type datagram struct {
	data    []byte
	socket  *net.UDPConn
	session *dns.SessionUDP
}

func (d datagram) AddrPort() netip.AddrPort { return relay.AddrPort(d.session.RemoteAddr()) }
func (datagram) Network() string            { return "udp" }
func (d datagram) String() string           { return d.session.RemoteAddr().String() }

// learnDestinations lets a reply come from the address that was asked, without which NAT would not know it.
func learnDestinations(conn *net.UDPConn) {
	// Each fails on a socket of the other family.
	_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
}

type handedPackets struct{ queue[datagram] }

func newHandedPackets() *handedPackets {
	p := &handedPackets{}
	p.arrived.L = &p.mu
	return p
}

func (p *handedPackets) ReadFrom(buffer []byte) (int, net.Addr, error) {
	received, err := p.take()
	if err != nil {
		return 0, nil, err
	}
	return copy(buffer, received.data), received, nil
}

func (*handedPackets) WriteTo(reply []byte, to net.Addr) (int, error) {
	query := to.(datagram)
	return dns.WriteToSessionUDP(query.socket, reply, query.session)
}

func (p *handedPackets) Close() error                   { p.close(); return nil }
func (*handedPackets) LocalAddr() net.Addr              { return &net.UDPAddr{} }
func (*handedPackets) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*handedPackets) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*handedPackets) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
