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

// A front owns listeners and the connections that they accept.
type front struct {
	choose           func(user, password string) *Proxy
	events           func(policy.Event)
	notices          notice.Limiter
	maxClients       int
	maxHandshakes    int
	handshakeTimeout time.Duration
	handshakes       handshakeQueue
	httpServer       func() *http.Server
	stopped          atomic.Bool // no listener may be served
	// accepting is held for reading while a listener is served.
	accepting sync.RWMutex

	mu        sync.Mutex
	listeners map[*net.Listener]struct{}
	clients   map[*client]struct{}
	closed    bool
}

func newFront(choose func(user, password string) *Proxy, events func(policy.Event), maxClients int) *front {
	f := &front{
		choose:           choose,
		events:           events,
		maxClients:       maxClients,
		maxHandshakes:    maxHandshakes,
		handshakeTimeout: handshakeTimeout,
		listeners:        map[*net.Listener]struct{}{},
		clients:          map[*client]struct{}{},
	}
	f.httpServer = sync.OnceValue(f.newHTTPServer)
	return f
}

func (f *front) serve(listener net.Listener, via policy.Via, handle func(*client)) error {
	defer listener.Close()
	f.accepting.RLock()
	defer f.accepting.RUnlock()
	f.mu.Lock()
	f.listeners[&listener] = struct{}{}
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.listeners, &listener)
	}()
	var pause time.Duration
	for !f.stopped.Load() {
		conn, err := listener.Accept()
		if err == nil {
			pause = 0
			f.accept(conn, via, handle)
			continue
		}
		if f.stopped.Load() {
			break
		}
		// An errno is about one connection or a passing shortage, such as EMFILE.
		if _, passing := errors.AsType[syscall.Errno](err); !passing || errors.Is(err, syscall.EINVAL) {
			return err
		}
		f.notices.Send("the proxy cannot accept connections for now: " + err.Error())
		pause = min(2*pause+time.Millisecond, 250*time.Millisecond)
		time.Sleep(pause)
	}
	return nil
}

func (f *front) accept(conn net.Conn, via policy.Via, handle func(*client)) {
	c := &client{peer: peer{Conn: conn}, front: f, via: via}
	defer c.contain()
	f.mu.Lock()
	closed, full := f.closed, len(f.clients) >= f.maxClients
	if !closed && !full {
		f.clients[c] = struct{}{}
	}
	f.mu.Unlock()
	switch {
	case closed:
		relay.Reset(conn)
	case full:
		c.report(overLimit("too many open connections"))
		relay.Reset(conn)
	default:
		go func() {
			defer c.contain()
			handle(c)
		}()
	}
}

func (f *front) forget(c *client) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.clients, c)
}

func (f *front) emit(via policy.Via, target policy.Target, verdict policy.Verdict, detail string) {
	if f.events != nil {
		f.events(policy.Event{Time: time.Now(), Via: via, Host: target.Host, Port: target.Port, Verdict: verdict, Detail: detail})
	}
}

func (f *front) panicked(fault any) { f.notices.Panicked("the proxy dropped a connection", fault) }

// stop closes the listeners, and returns what is still open.
func (f *front) stop() []*client {
	f.stopped.Store(true)
	f.mu.Lock()
	listeners, clients := slices.Collect(maps.Keys(f.listeners)), slices.Collect(maps.Keys(f.clients))
	f.mu.Unlock()
	for _, listener := range listeners {
		(*listener).Close()
	}
	return clients
}

// drain waits for the clients, and closes those that are between requests.
func (f *front) drain(ctx context.Context) error {
	idleSince := map[*client]time.Time{}
	return waitUntil(ctx, func() bool {
		clients := f.stop()
		f.httpServer().SetKeepAlivesEnabled(false)
		for _, c := range clients {
			// The wait lets a request that is on its way arrive, and last frames leave.
			if since, known := idleSince[c]; !c.isIdle() {
				delete(idleSince, c)
			} else if !known {
				idleSince[c] = time.Now()
			} else if time.Since(since) > farewellTimeout {
				c.Close()
			}
		}
		return len(clients) == 0
	})
}

func (f *front) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	for _, c := range f.stop() {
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
