package publish

import (
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
)

// flushTimeout is how long a client has to take the rest of an answer once the sandbox has ended.
const flushTimeout = 2 * time.Second

// answers holds the clients to which a server inside may still have bytes on their way.
type answers struct {
	mu   sync.Mutex
	open map[net.Conn]chan struct{} // closed once the answer is delivered
}

func (a *answers) forward(listener net.Listener, inside Inside, port uint16) {
	places := make(chan struct{}, maxConnections)
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(pollInterval) // out of descriptors, for now
			continue
		}
		select {
		case places <- struct{}{}:
			go func() {
				defer func() { <-places }()
				a.connect(client, inside, port)
			}()
		default:
			relay.Reset(client)
		}
	}
}

func (a *answers) connect(client net.Conn, inside Inside, port uint16) {
	delivered := a.expect(client)
	server, err := inside.Dial(port)
	if err != nil {
		relay.Reset(client)
		delivered()
		return
	}
	defer client.Close()
	defer server.Close()
	var asking sync.WaitGroup
	outer, inner := &relay.End{Conn: client}, &relay.End{Conn: server}
	asking.Go(func() { outer.PassTo(inner, nil) })
	inner.PassTo(outer, nil)
	delivered()
	asking.Wait()
}

func (a *answers) expect(client net.Conn) (delivered func()) {
	done := make(chan struct{})
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open == nil {
		a.open = map[net.Conn]chan struct{}{}
	}
	a.open[client] = done
	return func() {
		close(done)
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.open, client)
	}
}

// flush resets the clients that are too slow, so that a cut answer never looks whole.
func (a *answers) flush() {
	a.mu.Lock()
	open := maps.Clone(a.open)
	a.mu.Unlock()
	deadline := time.Now().Add(flushTimeout)
	for client, done := range open {
		select {
		case <-done:
		case <-time.After(time.Until(deadline)):
			relay.Reset(client)
		}
	}
}
