package runlink

import (
	"context"
	"io"
	"net"

	"github.com/egressbox/egressbox/internal/unixsock"
)

// CatchUp returns once all that was sent by runs that have ended is counted, or
// when ctx ends. A run waits only briefly for that, and serve may be slow.
func (h *Hub) CatchUp(ctx context.Context) {
	// Connections are accepted in order, so when this one is hung up on, the earlier ones are known.
	if last, err := dial(h.stateDir, h.uid); err == nil {
		defer last.Close()
		defer context.AfterFunc(ctx, func() { last.Close() })()
		if last.CloseWrite() == nil {
			_, _ = io.Copy(io.Discard, last)
		}
	}
	for _, linked := range h.linkedRuns() {
		if socket, ok := linked.conn.(*net.UnixConn); !ok || !unixsock.HasHungUp(socket) {
			continue
		}
		select {
		case <-linked.gone:
		case <-ctx.Done():
			return
		}
	}
}
