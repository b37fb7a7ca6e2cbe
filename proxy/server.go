package proxy

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/notice"
	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

// droppedConnection is all that a panic costs.
const droppedConnection = "the proxy dropped a connection"

// A server owns listeners and the connections that they accept.
type server struct {
	refusedUser      func(policy.Event, policy.Origin, string) // may be nil
	choose           func(user, password string) *Proxy
	events           reporter
	notices          notice.Limiter
	maxClients       int
	maxHandshakes    int
	handshakeTimeout time.Duration
	handshakes       handshakeQueue
	httpServer       func() *http.Server
	stopped          atomic.Bool // no listener may be served
	// accepting is held for reading while a listener is served.
	accepting sync.RWMutex
	flushing  sync.Mutex // guards each client's progress

	mu        sync.Mutex
	listeners map[*net.Listener]struct{}
	clients   map[*client]struct{}
	closed    bool
	cuts      []cut // the latest, oldest first
	killedAt  atomic.Pointer[time.Time]
}

func newServer(choose func(user, password string) *Proxy, events reporter, maxClients int) *server {
	s := &server{
		choose:           choose,
		events:           events,
		maxClients:       maxClients,
		maxHandshakes:    maxHandshakes,
		handshakeTimeout: handshakeTimeout,
		listeners:        map[*net.Listener]struct{}{},
		clients:          map[*client]struct{}{},
	}
	s.httpServer = sync.OnceValue(s.newHTTPServer)
	return s
}

func (s *server) serve(listener net.Listener, via policy.Via, handle func(*client)) error {
	defer listener.Close()
	s.accepting.RLock()
	defer s.accepting.RUnlock()
	s.mu.Lock()
	s.listeners[&listener] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, &listener)
	}()
	var pause time.Duration
	for !s.stopped.Load() {
		conn, err := listener.Accept()
		if err == nil {
			pause = 0
			s.accept(conn, via, handle)
			continue
		}
		if s.stopped.Load() {
			break
		}
		// An errno is about one connection or a passing shortage, such as EMFILE.
		if _, passing := errors.AsType[syscall.Errno](err); !passing || errors.Is(err, syscall.EINVAL) {
			return err
		}
		s.notices.Send("the proxy cannot accept connections for now: " + err.Error())
		pause = min(2*pause+time.Millisecond, 250*time.Millisecond)
		time.Sleep(pause)
	}
	return nil
}

func (s *server) accept(conn net.Conn, via policy.Via, handle func(*client)) {
	c := &client{bufferedConn: bufferedConn{Conn: conn}, server: s, via: via}
	defer c.recoverPanic()
	s.mu.Lock()
	closed, full := s.closed, len(s.clients) >= s.maxClients
	if !closed && !full {
		s.clients[c] = struct{}{}
	}
	s.mu.Unlock()
	switch {
	case closed:
		relay.Reset(conn)
	case full:
		c.report(overLimit("too many open connections"))
		relay.Reset(conn)
	default:
		go func() {
			defer c.recoverPanic()
			handle(c)
		}()
	}
}

func (s *server) forget(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
}

// stop closes the listeners, and returns what is still open.
func (s *server) stop() []*client {
	s.stopped.Store(true)
	s.notifyCuts()
	s.mu.Lock()
	listeners, clients := slices.Collect(maps.Keys(s.listeners)), slices.Collect(maps.Keys(s.clients))
	s.mu.Unlock()
	for _, listener := range listeners {
		(*listener).Close()
	}
	return clients
}

// drain waits for the clients, and closes those that are between requests.
func (s *server) drain(ctx context.Context) error {
	idleSince := map[*client]time.Time{}
	return waitUntil(ctx, func() bool {
		clients := s.stop()
		s.httpServer().SetKeepAlivesEnabled(false)
		for _, c := range clients {
			// The wait lets a request that is on its way arrive, and last frames leave.
			if since, known := idleSince[c]; !c.isIdle() {
				delete(idleSince, c)
			} else if !known {
				idleSince[c] = time.Now()
			} else if time.Since(since) > lingerTimeout {
				c.Close()
			}
		}
		return len(clients) == 0
	})
}

func (s *server) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, c := range s.stop() {
		if f := c.flow.Load(); f != nil {
			f.abort()
		}
		c.reset()
	}
}

func waitUntil(ctx context.Context, done func() bool) error {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}
