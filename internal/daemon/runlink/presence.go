package runlink

import (
	"context"
	"time"
)

const (
	// Probes find a stalled serve, and a presence that has lapsed with no push.
	probeInterval = time.Second
	probeTimeout  = 2 * time.Second
	stateTimeout  = 250 * time.Millisecond
	pushTimeout   = 100 * time.Millisecond
)

// presence is what a client last heard about whether somebody watches serve.
type presence struct {
	connected bool
	probedAt  time.Time // zero unless a probe awaits its reply
	probeDue  bool      // that probe has yet to be sent
}

func (p presence) stalled() bool {
	return !p.probedAt.IsZero() && time.Since(p.probedAt) >= probeTimeout
}

// Connected reports whether somebody is watching serve. It never waits. A serve
// that leaves a probe unanswered for two seconds is not connected until it replies.
func (c *Client) Connected() bool {
	c.mu.Lock()
	last, closed := c.presence, c.closed
	c.mu.Unlock()
	if c.askHub != nil {
		return !closed && c.askHub()
	}
	if !last.connected {
		wake(c.redial) // a serve may have started since the last try
	}
	return last.connected && !last.stalled()
}

// AwaitState returns once Connected has its first answer: at once if there is no
// serve, and after a quarter of a second if serve has stalled.
func (c *Client) AwaitState(ctx context.Context) {
	select {
	case <-c.stateKnown:
	case <-ctx.Done():
	case <-time.After(stateTimeout):
	}
}

// probe needs c.mu.
func (c *Client) probe() {
	if c.presence.probedAt.IsZero() {
		c.presence.probedAt, c.presence.probeDue = time.Now(), true
	}
	wake(c.urgent)
}

// keepProbing probes at once and then at intervals, until the link ends. It has a
// goroutine of its own because a stalled serve holds up the one that writes.
func (c *Client) keepProbing(hungUp <-chan struct{}) {
	for {
		c.mu.Lock()
		c.probe()
		c.mu.Unlock()
		select {
		case <-time.After(probeInterval):
		case <-hungUp:
			return
		}
	}
}

// PushPresence tells the runs if [Observer.Connected] has changed. It returns
// once that is in their sockets, and leaves behind any run whose socket is full.
func (h *Hub) PushPresence() {
	runs := h.linkedRuns()
	sent := make(chan struct{}, len(runs))
	for _, linked := range runs {
		go func() {
			h.sendPresence(linked, false)
			sent <- struct{}{}
		}()
	}
	timeout := time.After(pushTimeout)
	for range runs {
		select {
		case <-sent:
		case <-timeout:
			return
		}
	}
}

func (h *Hub) sendPresence(to *run, probed bool) {
	to.presenceMu.Lock()
	defer to.presenceMu.Unlock()
	if connected := h.observer.Connected(); probed || connected != to.toldConnected {
		to.toldConnected = connected
		// The run may have ended meanwhile, and what it sent before that still counts.
		_ = to.send(message{Connected: &connected})
	}
}
