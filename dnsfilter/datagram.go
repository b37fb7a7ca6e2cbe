package dnsfilter

import (
	"net"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

// A datagram is one that was read into a buffer.
type datagram struct {
	size   int
	origin policy.Origin
	// reply ignores a failure, which is a lost datagram: the client asks again.
	reply func([]byte)
}

type receiver func(buffer []byte) (datagram, error)

// plainReceiver cannot tell which address was asked if conn is bound to them all.
func plainReceiver(conn net.PacketConn) receiver {
	origin := policy.Origin{Datagram: true}
	if local := relay.AddrPort(conn.LocalAddr()); !local.Addr().IsUnspecified() {
		origin.Server = local
	}
	return func(buffer []byte) (datagram, error) {
		size, client, err := conn.ReadFrom(buffer)
		origin.Client = relay.AddrPort(client)
		return datagram{size, origin, func(reply []byte) { _, _ = conn.WriteTo(reply, client) }}, err
	}
}
