package dnsfilter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/relay"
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
	receive := newReceiver(conn)
	buffer := make([]byte, maxQuerySize)
	return f.serve(conn, func() error {
		got, err := receive(buffer)
		if err != nil {
			return err
		}
		defer f.notices.Recover(droppedQuery)
		query := parseQuery(buffer[:got.size])
		if query == nil {
			return nil
		}
		// Only a wait for the network gets a goroutine, so a flood of blocked or
		// undecided names holds nothing that an allowed name needs.
		if result, lookUp := f.answer(query); lookUp == nil {
			got.reply(f.reportAndPack(query, result, got.origin, udpSize(query)))
		} else {
			f.running.Go(func() {
				defer f.notices.Recover(droppedQuery)
				got.reply(f.reportAndPack(query, lookUp(), got.origin, udpSize(query)))
			})
		}
		return nil
	})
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
			}, originOf(conn))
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

func originOf(conn net.Conn) policy.Origin {
	return policy.Origin{Client: relay.AddrPort(conn.RemoteAddr()), Server: relay.AddrPort(conn.LocalAddr())}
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
	reply := f.reportAndPack(query, result, originOf(conn), dns.MaxMsgSize)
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
