package proxy

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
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
	s.flushing.Lock()
	defer s.flushing.Unlock()
	var movedAt time.Time // At one look an upload may be between two writes.
	err := waitUntil(ctx, func() bool {
		clients = slices.DeleteFunc(clients, (*client).isDrained)
		for _, c := range clients {
			if c.isUploadMoving() {
				movedAt = time.Now()
			}
		}
		return len(clients) == 0
	})
	if err != nil && time.Since(movedAt) < relay.FlushTimeout/2 {
		return fmt.Errorf("%w: %w", err, relay.ErrStillMoving)
	}
	for _, c := range clients {
		// One that is still being dialled has sent the remote end nothing.
		if f := c.flow.Load(); f != nil && f.remote.Load() == nil && hasUnread(c.Conn) {
			f.stranded.Store(true)
		}
	}
	return err
}

func (c *client) isUploadMoving() bool {
	f := c.flow.Load()
	if f == nil {
		return false
	}
	remote := f.remote.Load()
	return remote != nil && f.isUploading() && c.progress.IsMoving(remote.Conn)
}

func (c *client) isDrained() bool {
	if f := c.flow.Load(); f != nil && f.bodies.Load() > 0 {
		return c.closed.Load()
	}
	return c.closed.Load() || c.isFlushed.Load() || c.sawEOF.Load() && c.writes.Load() > 0 && c.sendsTo.Load() == nil
}
