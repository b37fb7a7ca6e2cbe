package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

// A tunnel joins a client to the far side, with a goroutine for each direction.
type tunnel struct {
	client   *client
	far      *peer
	flow     *flow
	route    *route
	finished atomic.Int32 // directions

	// On the HTTP port, the far side's first bytes and the client's first
	// request race for taken. If the request wins, the HTTP engine gets the
	// tunnel, once released has closed.
	taken    atomic.Bool
	released chan struct{}

	// passed counts the client's pending bytes that the far side already has,
	// and dropped says that some of those are no longer kept.
	passed  int
	dropped bool
}

// serveTunnel is the path of CONNECT, SOCKS5 and captured connections. Unless
// it returns a refusal, it has sent the client established and taken it over.
func (p *Proxy) serveTunnel(c *client, authority string, established []byte) *refusal {
	f, refused := p.open(context.Background(), c.via, authority, 0)
	if refused != nil {
		return refused
	}
	c.tunnel.Store(f)
	if c.closed.Load() {
		f.end()
	}
	r, refused := f.admit(c)
	var far *peer
	if refused == nil && !r.intercept {
		far, refused = f.dial(f.ctx, r, false)
	}
	if refused != nil {
		f.end()
		return refused
	}
	f.atEnd(func(aborted bool) {
		if aborted {
			c.reset()
		}
	})
	if len(established) > 0 {
		if _, err := c.Write(established); err != nil {
			c.reset()
			return nil
		}
	}
	if r.intercept {
		(&session{flow: f, route: r}).intercept(c)
		return nil
	}
	// New goroutines, because dialling has grown this one's stack.
	t := &tunnel{client: c, far: far, flow: f, route: r}
	if r.isByAddress() && p.options.Interceptor == nil {
		go t.send()
	} else {
		if r.target.Port == httpPort {
			t.released = make(chan struct{})
		}
		go t.inspect()
	}
	go t.receive()
	return nil
}

func (t *tunnel) send() {
	defer t.client.contain()
	t.client.take(t.passed)
	t.pass(t.far.Conn, &t.client.peer, t.flow.proxy.countSent)
}

func (t *tunnel) receive() {
	defer t.client.contain()
	if t.released != nil && !t.farSideSpeaksFirst() {
		return
	}
	t.pass(t.client.Conn, t.far, t.flow.proxy.countReceived)
}

func (t *tunnel) farSideSpeaksFirst() bool {
	defer close(t.released)
	var err error
	if len(t.far.pending) == 0 {
		err = t.far.fill()
	}
	if !t.taken.CompareAndSwap(false, true) {
		return false
	}
	if err != nil && !errors.Is(err, io.EOF) {
		t.client.reset()
	}
	return true
}

func (t *tunnel) pass(to net.Conn, from *peer, count func(int64)) {
	if len(from.pending) > 0 {
		n, _ := to.Write(from.pending) // The relay meets the same failure.
		count(int64(n))
	}
	from.pending = nil
	relay.Pass(to, from.Conn, count)
	if t.finished.Add(1) == 2 {
		t.client.Close()
	}
}

// inspect holds back the client's first bytes until the names in them have passed.
func (t *tunnel) inspect() {
	c := t.client
	defer c.contain()
	protocol, err := t.classify()
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		c.reset()
	case protocol != sniff.TLS && protocol != sniff.HTTP:
		t.send()
	case t.dropped:
		c.abandon(errTooLarge)
	case c.beginHandshake() && t.checkNames(protocol):
		c.endHandshake()
		go t.send() // Parsing has grown this goroutine's stack.
	}
}

// classify passes bytes on for as long as their protocol is unknown.
func (t *tunnel) classify() (sniff.Protocol, error) {
	c := t.client
	var classifier sniff.Classifier
	for {
		if protocol := classifier.Feed(c.pending[t.passed:]); protocol != sniff.Unknown {
			return protocol, nil
		}
		if err := t.passUpTo(len(c.pending)); err != nil {
			return sniff.Unknown, err
		}
		if t.dropped || t.passed >= maxHeadSize {
			c.pending, t.passed, t.dropped = nil, 0, true
		}
		if err := c.fill(); err != nil {
			return sniff.Unknown, err
		}
	}
}

func (t *tunnel) passUpTo(end int) error {
	if end <= t.passed {
		return nil
	}
	n, err := t.far.Write(t.client.pending[t.passed:end])
	t.flow.proxy.countSent(int64(n))
	t.passed = end
	return err
}

// checkNames reports whether the tunnel goes on. If not, it has dealt with the client.
func (t *tunnel) checkNames(protocol sniff.Protocol) bool {
	c := t.client
	authorities, isHTTP1, err := t.readNames(protocol)
	var refused *refusal
	switch {
	case limitBehind(err) != nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		c.abandon(err)
		return false
	case err != nil:
		refused = nameMismatch(t.flow.target, "its TLS hello or request is malformed")
	case isHTTP1 && t.released != nil:
		if t.handToEngine() {
			return false
		}
		refused = nameMismatch(t.flow.target, "the server spoke before the first request")
	}
	for i := 0; refused == nil && i < len(authorities); i++ {
		refused = t.flow.checkAuthority(t.route, authorities[i])
	}
	if refused == nil {
		return true
	}
	t.flow.report(refused)
	if isHTTP1 {
		// The answer goes first: the end of the far side would end the client too.
		_, _ = c.Write(refused.bytes())
		c.farewell(nil)
	} else {
		c.reset()
	}
	return false
}

func (t *tunnel) readNames(protocol sniff.Protocol) (authorities []string, isHTTP1 bool, err error) {
	c := t.client
	ahead := &lookahead{peer: &c.peer}
	if protocol == sniff.TLS {
		name, err := sniff.ServerName(ahead)
		return []string{name}, false, err
	}
	data, err := c.peekHead()
	if err != nil {
		return nil, true, err
	}
	head, err := sniff.ParseHead(data)
	if len(head.Hosts) > 1 {
		err = sniff.ErrMalformed
	}
	if !head.IsHTTP2() {
		return head.Authorities(), true, err
	}
	authorities, err = sniff.HTTP2Authorities(ahead, func() error {
		// Between frames the client owes nothing, and may idle as in any tunnel.
		c.endHandshake()
		if err := t.passUpTo(ahead.offset); err != nil {
			return err
		}
		c.take(ahead.offset)
		t.passed, ahead.offset = t.passed-ahead.offset, 0
		if len(c.pending) == 0 {
			if err := c.fill(); err != nil {
				return err
			}
		}
		if !c.beginHandshake() {
			return net.ErrClosed
		}
		return nil
	})
	return authorities, false, err
}

// handToEngine has each request checked, and not the first alone.
func (t *tunnel) handToEngine() bool {
	if !t.taken.CompareAndSwap(false, true) {
		return false
	}
	_ = t.far.SetReadDeadline(time.Unix(1, 0))
	<-t.released
	_ = t.far.SetReadDeadline(time.Time{})
	p := t.flow.proxy
	s := &session{flow: t.flow, route: t.route, transport: p.newTransport()}
	if t.passed == 0 && len(t.far.pending) == 0 {
		s.spare.Store(t.far)
	} else {
		closeNow(t.far.Conn) // It has seen part of a line.
	}
	t.flow.atEnd(func(bool) { s.transport.CloseIdleConnections() })
	t.client.endHandshake()
	s.serve(t.client, t.client)
	return true
}
