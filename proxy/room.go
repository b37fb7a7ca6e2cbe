package proxy

import (
	"container/list"
	"sync"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// A handshakeQueue holds the clients that owe bytes, the oldest first.
type handshakeQueue struct {
	mu      sync.Mutex
	clients list.List
}

// join returns the client that had to make room, or nil.
func (q *handshakeQueue) join(c *client, limit int) (oldest *client) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first := q.clients.Front(); first != nil && q.clients.Len() >= limit {
		oldest = q.clients.Remove(first).(*client)
	}
	c.handshake.Store(q.clients.PushBack(c))
	return oldest
}

func (q *handshakeQueue) leave(c *client) {
	if place := c.handshake.Swap(nil); place != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.clients.Remove(place)
	}
}

// beginHandshake starts the clock on bytes that the client owes. If too many owe
// some, the slowest is reset, so that silent clients cannot shut out the others.
func (c *client) beginHandshake() {
	_ = c.SetDeadline(time.Now().Add(c.front.handshakeTimeout))
	if oldest := c.front.handshakes.join(c, c.front.maxHandshakes); oldest != nil {
		// Its own goroutine may be writing its via. Outside a tunnel, it is at the proxy port.
		oldest.reportAs(policy.ViaHTTP, overLimit("too many unfinished handshakes"))
		oldest.reset()
	}
}

func (c *client) endHandshake() {
	c.leaveHandshakes()
	_ = c.SetDeadline(time.Time{})
}

func (c *client) leaveHandshakes() { c.front.handshakes.leave(c) }

// takeRoom charges a Gate's connection to p, and reports whether it may stay open between requests.
func (c *client) takeRoom(p *Proxy) bool {
	if c.keptBy.Load() == p {
		return true
	}
	c.releaseRoom()
	hasRoom := p.kept.Add(1) <= int64(p.options.MaxConnections)
	c.keptBy.Store(p)
	if !hasRoom || c.closed.Load() {
		c.releaseRoom()
	}
	return hasRoom
}

func (c *client) releaseRoom() {
	if p := c.keptBy.Swap(nil); p != nil {
		p.kept.Add(-1)
	}
}
