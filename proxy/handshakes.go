package proxy

import (
	"container/list"
	"sync"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// A handshakeQueue holds the clients that are part-way through a handshake, the oldest first.
type handshakeQueue struct {
	mu      sync.Mutex
	clients list.List
}

// join returns the client that was evicted, or nil.
func (q *handshakeQueue) join(c *client, limit int) (oldest *client) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first := q.clients.Front(); first != nil && q.clients.Len() >= limit {
		oldest = q.clients.Remove(first).(*client)
	}
	c.handshake.Store(q.clients.PushBack(c))
	return oldest
}

// beginHandshake sets a deadline for the client's next bytes. If too many
// handshakes are open, the slowest is reset, so that silent clients cannot shut
// out the others.
func (c *client) beginHandshake() {
	_ = c.SetDeadline(time.Now().Add(c.server.handshakeTimeout))
	if oldest := c.server.handshakes.join(c, c.server.maxHandshakes); oldest != nil {
		// Its own goroutine may be writing its via. Outside a tunnel, it is at the proxy port.
		oldest.reportAs(policy.ViaHTTP, overLimit("too many unfinished handshakes"))
		oldest.reset()
	}
}

func (c *client) endHandshake() {
	c.leaveHandshakes()
	_ = c.SetDeadline(time.Time{})
}

func (c *client) leaveHandshakes() {
	if element, q := c.handshake.Swap(nil), &c.server.handshakes; element != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.clients.Remove(element)
	}
}
