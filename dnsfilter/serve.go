package dnsfilter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/egressbox/egressbox/policy"
)

// retryPause follows a failure that may pass, such as having no free descriptor.
const retryPause = 20 * time.Millisecond

// droppedQuery is all that a panic costs, wherever a client's bytes are handled.
const droppedQuery = "the DNS filter dropped a query"

// ServeUDP answers the queries that come to conn, and closes it. On Linux a
// socket bound to the wildcard address replies from the address that was asked.
// It returns nil after [Filter.Close], or an error if something else closed conn.
func (f *Filter) ServeUDP(conn net.PacketConn) error {
	receive := receiver(conn)
	buffer := make([]byte, maxQuerySize)
	return f.serve(conn, func() error {
		size, send, err := receive(buffer)
		if err != nil {
			return err
		}
		defer f.notices.Recover(droppedQuery)
		query := parseQuery(buffer[:size])
		if query == nil {
			return nil
		}
		// Only a wait for the network gets a goroutine, so a flood of blocked or
		// undecided names holds nothing that an allowed name needs.
		if result, lookUp := f.answer(query); lookUp == nil {
			send(f.reportAndPack(query, result, udpSize(query)))
		} else {
			f.running.Go(func() {
				defer f.notices.Recover(droppedQuery)
				send(f.reportAndPack(query, lookUp(), udpSize(query)))
			})
		}
		return nil
	})
}

// receiver returns a function that reads a datagram and gives the way to reply
// to it. A reply that cannot be sent is a lost datagram: the client asks again.
func receiver(conn net.PacketConn) func([]byte) (int, func([]byte), error) {
	udp, ok := conn.(*net.UDPConn)
	if !ok {
		return func(buffer []byte) (int, func([]byte), error) {
			size, client, err := conn.ReadFrom(buffer)
			return size, func(reply []byte) { _, _ = conn.WriteTo(reply, client) }, err
		}
	}
	// Each fails on a socket of the other family.
	_ = ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true)
	_ = ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
	allowAnySource(udp)
	return func(buffer []byte) (int, func([]byte), error) {
		size, session, err := dns.ReadFromSessionUDP(udp, buffer)
		return size, func(reply []byte) { _, _ = dns.WriteToSessionUDP(udp, reply, session) }, err
	}
}

// ServeTCP answers the connections that come to listener, and closes it. It
// returns nil after [Filter.Close], or an error if something else closed listener.
func (f *Filter) ServeTCP(listener net.Listener) error {
	return f.serve(listener, func() error {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if !f.connections.TryAcquire(1) {
			defer f.notices.Recover(droppedQuery)
			defer conn.Close()
			f.report(policy.Event{
				Verdict: policy.Block(policy.ReasonLimit),
				Detail:  fmt.Sprintf("more than %d DNS connections", maxConnections),
			})
			return nil
		}
		f.running.Go(func() {
			defer f.notices.Recover(droppedQuery)
			defer f.closeWithFilter(conn)()
			defer f.connections.Release(1)
			for f.exchange(conn) {
			}
		})
		return nil
	})
}

// exchange answers one query on a stream, and reports whether another may follow.
func (f *Filter) exchange(conn net.Conn) bool {
	stream, packet := dns.Conn{Conn: conn}, make([]byte, maxQuerySize)
	if conn.SetDeadline(time.Now().Add(idleTimeout)) != nil {
		return false
	}
	size, err := stream.Read(packet)
	query := parseQuery(packet[:size])
	if err != nil || query == nil {
		return false
	}
	result, lookUp := f.answer(query)
	if lookUp != nil {
		result = lookUp()
	}
	reply := f.reportAndPack(query, result, dns.MaxMsgSize)
	if conn.SetDeadline(time.Now().Add(idleTimeout)) != nil {
		return false
	}
	_, err = stream.Write(reply)
	return err == nil
}

// serve repeats step until the socket or the filter is closed.
func (f *Filter) serve(socket io.Closer, step func() error) error {
	f.closing.Lock()
	if f.ctx.Err() == nil {
		f.running.Add(1)
		defer f.running.Done()
	}
	f.closing.Unlock()
	defer f.closeWithFilter(socket)()

	for f.ctx.Err() == nil {
		err := step()
		if errors.Is(err, net.ErrClosed) && f.ctx.Err() == nil {
			return fmt.Errorf("the DNS filter lost its socket: %w", err)
		}
		if err != nil && f.ctx.Err() == nil {
			f.notices.Send("the DNS filter cannot take queries for now: " + err.Error())
			select {
			case <-time.After(retryPause):
			case <-f.ctx.Done():
			}
		}
	}
	return nil
}

// closeWithFilter closes socket when the filter closes, or when the result is called.
func (f *Filter) closeWithFilter(socket io.Closer) func() {
	stop := context.AfterFunc(f.ctx, func() { _ = socket.Close() })
	return func() {
		stop()
		_ = socket.Close()
	}
}
