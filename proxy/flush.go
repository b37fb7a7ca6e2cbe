package proxy

import (
	"context"
	"net"
	"slices"
)

// Flush is for when every client has gone, as after a sandbox's end. It takes in
// the connections that wait at the listeners, which must be served, stops
// listening, and returns once what the clients sent has been passed on. It does
// not wait for answers, but for the head of one to an HTTP request on port 80.
// Call [Proxy.Close] afterwards.
//
// The caller names the listeners because the goroutine that is to serve one may
// not have started yet, while connections already wait there.
func (p *Proxy) Flush(ctx context.Context, listeners ...net.Listener) error {
	return p.server.flush(ctx, listeners)
}

// Flush is like [Proxy.Flush].
func (g *Gate) Flush(ctx context.Context, listeners ...net.Listener) error {
	return g.server.flush(ctx, listeners)
}

func (s *server) flush(ctx context.Context, listeners []net.Listener) error {
	if err := waitUntil(ctx, func() bool { return !slices.ContainsFunc(listeners, hasBacklog) }); err != nil {
		return err
	}
	s.stop()
	s.accepting.Lock() // The last connections to be accepted are now known.
	clients := s.stop()
	s.accepting.Unlock()
	return waitUntil(ctx, func() bool {
		clients = slices.DeleteFunc(clients, (*client).isDrained)
		return len(clients) == 0
	})
}

func (c *client) isDrained() bool {
	return c.closed.Load() || c.isFlushed.Load() || c.sawEOF.Load() && c.writes.Load() > 0 && c.sendsTo.Load() == nil
}
