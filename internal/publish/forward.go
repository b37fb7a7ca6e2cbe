package publish

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/egressbox/egressbox/internal/relay"
)

// A client is a connection from the host.
type client struct {
	relay.End
	port      uint16
	delivered atomic.Bool // it has all that the server sent

	// For closeClients.
	progress  relay.Progress
	wasBehind bool
}

// droppedConnection is all that a panic costs.
const droppedConnection = "a published port dropped a connection"

// serve passes the connections that come to listener on to port, until listener closes.
func (p *Publisher) serve(listener net.Listener, inside Inside, port uint16) {
	slots := semaphore.NewWeighted(maxConnections)
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			p.faults.Send("a published port cannot accept connections for now: " + err.Error())
			time.Sleep(pollInterval)
		case !slots.TryAcquire(1):
			relay.Reset(conn)
			p.faults.Send(fmt.Sprintf("published port %d has %d connections, so more are reset", port, maxConnections))
		default:
			c := &client{End: relay.End{Conn: conn}, port: port}
			c.BeginStream()
			p.clients.Store(c, nil)
			go func() {
				defer slots.Release(1)
				defer p.clients.Delete(c)
				p.forward(c, inside)
			}()
		}
	}
}

func (p *Publisher) forward(c *client, inside Inside) {
	defer p.faults.Recover(droppedConnection)
	defer relay.Reset(c.Conn) // It does nothing after a clean close.
	server, err := inside.Dial(c.port)
	if err != nil {
		return // The reset tells the client, as it would if nothing listened on the host.
	}
	defer c.Conn.Close()
	defer server.Close()
	defer context.AfterFunc(p.closed, func() { server.Close() })()
	var sending sync.WaitGroup
	outer, inner := &c.End, &relay.End{Conn: server, Killed: p.aborted.Done()}
	inner.BeginStream()
	sending.Go(func() {
		defer p.faults.Recover(droppedConnection)
		outer.PassTo(inner, nil)
	})
	inner.PassTo(outer, nil)
	c.delivered.Store(true)
	sending.Wait()
}

// closeClients waits a little for every client, and longer for one that keeps
// taking its response. The rest are reset, so that a cut response never looks whole.
func (p *Publisher) closeClients() {
	started := time.Now()
	for ; ; time.Sleep(min(time.Since(started)+time.Millisecond, pollInterval)) {
		waited, waiting := time.Since(started), false
		for key := range p.clients.Range {
			c := key.(*client)
			c.wasBehind = c.wasBehind || c.IsWriting() // At one look it may be between two writes.
			isSlow := c.wasBehind && c.progress.IsMoving(c.Conn) && waited < relay.MaxFlushTime
			switch {
			case c.delivered.Load():
				c.Conn.Close()
			case p.aborted.Err() == nil && (isSlow || waited < relay.FlushTimeout):
				waiting = true
				if isSlow && waited >= relay.FlushTimeout {
					p.faults.Send(fmt.Sprintf("the command has ended; waiting for a slow client of published port %d", c.port))
				}
				continue
			default:
				if c.wasBehind {
					p.faults.Send(fmt.Sprintf("a response from published port %d was cut before its end", c.port))
				}
				relay.Reset(c.Conn)
			}
			p.clients.Delete(c)
		}
		if !waiting {
			return
		}
	}
}
