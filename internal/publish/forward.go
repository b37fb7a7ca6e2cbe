package publish

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/egressbox/egressbox/internal/relay"
)

// flushTimeout is how long a client has to take the rest of a response once the sandbox has ended.
const flushTimeout = 2 * time.Second

// droppedConnection is all that a panic costs.
const droppedConnection = "a published port dropped a connection"

// serve passes the connections that come to listener on to port, until listener closes.
func (p *Publisher) serve(listener net.Listener, inside Inside, port uint16) {
	slots := semaphore.NewWeighted(maxConnections)
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			p.faults.Send("a published port cannot accept connections for now: " + err.Error())
			time.Sleep(pollInterval)
		case !slots.TryAcquire(1):
			relay.Reset(client)
			p.faults.Send(fmt.Sprintf("published port %d has %d connections, so more are reset", port, maxConnections))
		default:
			delivered := make(chan struct{})
			p.clients.Store(client, delivered)
			go func() {
				defer slots.Release(1)
				defer p.clients.Delete(client)
				p.forward(client, inside, port, sync.OnceFunc(func() { close(delivered) }))
			}()
		}
	}
}

// forward calls delivered once the client has all that the server sent.
func (p *Publisher) forward(client net.Conn, inside Inside, port uint16, delivered func()) {
	defer delivered()
	defer p.faults.Recover(droppedConnection)
	defer relay.Reset(client) // It does nothing after a clean close.
	server, err := inside.Dial(port)
	if err != nil {
		return // The reset tells the client, as it would if nothing listened on the host.
	}
	defer client.Close()
	defer server.Close()
	defer context.AfterFunc(p.closed, func() { server.Close() })()
	var sending sync.WaitGroup
	outer, inner := &relay.End{Conn: client}, &relay.End{Conn: server}
	sending.Go(func() {
		defer p.faults.Recover(droppedConnection)
		outer.PassTo(inner, nil)
	})
	inner.PassTo(outer, nil)
	delivered()
	sending.Wait()
}

// closeClients resets those that are too slow, so that a cut response never looks whole.
func (p *Publisher) closeClients() {
	deadline := time.Now().Add(flushTimeout)
	for client, delivered := range p.clients.Range {
		select {
		case <-delivered.(chan struct{}):
		case <-time.After(time.Until(deadline)):
		}
		select {
		case <-delivered.(chan struct{}):
			client.(net.Conn).Close()
		default:
			relay.Reset(client.(net.Conn))
		}
	}
}
