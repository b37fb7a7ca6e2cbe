package proxy

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/egressbox/egressbox/internal/relay"
)

// A tunnel joins a client to the remote end, with a goroutine for each direction.
type tunnel struct {
	client   *client
	remote   *bufferedConn
	flow     *flow
	route    *route
	finished atomic.Int32 // directions

	clientEnd, remoteEnd relay.End

	// On the HTTP port, the remote end's first bytes and the client's first
	// request race for taken. If the request wins, net/http gets the
	// tunnel, once released has closed.
	taken    atomic.Bool
	released chan struct{}

	// passed counts the client's pending bytes that the remote end already has,
	// and dropped says that some of those are no longer kept.
	passed  int
	dropped bool
}

// serveTunnel is the path of CONNECT, SOCKS5 and captured connections. Unless
// it returns a refusal, it has sent the client established and taken it over.
func (p *Proxy) serveTunnel(c *client, authority string, established []byte) *refusal {
	growStack()
	f, refused := p.open(context.Background(), c, authority, 0)
	if refused != nil {
		return refused
	}
	r, refused := f.admit(c)
	var remote *bufferedConn
	if refused == nil && !r.intercept && !r.prefersForwarding() {
		// A client that waits to hear of its tunnel has sent nothing through it.
		c.isFlushed.Store(len(established) > 0 && len(c.pending) == 0)
		remote, refused = f.dial(f.ctx, r, false)
		c.isFlushed.Store(false)
	}
	if refused != nil {
		f.end()
		return refused
	}
	f.resetOnAbort(c)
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
	if remote == nil {
		if c.isHTTP1(c.classifyWithin(firstRequestWait)) {
			(&session{flow: f, route: r}).serve(c, c)
			return nil
		}
		if remote, refused = f.dial(f.ctx, r, false); refused != nil {
			c.reset()
			return nil
		}
	}
	// New goroutines, because dialling has grown this one's stack.
	t := &tunnel{client: c, remote: remote, flow: f, route: r}
	t.clientEnd.Conn, t.remoteEnd.Conn = c.Conn, remote.Conn
	t.clientEnd.Killed = p.ctx.Done()
	t.remoteEnd.BeginStream()
	f.remote.Store(&t.remoteEnd)
	if r.isAllowedByAddress() && p.options.Interceptor == nil {
		t.start((*tunnel).send)
	} else {
		if r.target.Port == httpPort {
			t.released = make(chan struct{})
		}
		t.start((*tunnel).inspect)
	}
	t.start((*tunnel).receive)
	return nil
}

// start runs a part of the tunnel that moves bytes.
func (t *tunnel) start(part func(*tunnel)) {
	t.flow.tally.hold()
	go func() {
		defer t.client.recoverPanic()
		defer t.flow.tally.release()
		part(t)
	}()
}

// growStack makes room for a dial or a TLS hello in one step, while there are
// few frames to move. Growing by halves took a twentieth of each new tunnel's time.
//
//go:noinline
func growStack() {
	var padding [6 << 10]byte
	runtime.KeepAlive(&padding)
}

func (t *tunnel) send() {
	t.client.take(t.passed)
	t.pass(&t.remoteEnd, &t.clientEnd, &t.client.pending, t.flow.countSent)
	if t.remoteEnd.IsMidUpload() {
		t.client.server.noteCut(t.flow)
	}
	t.client.isFlushed.Store(true)
}

func (t *tunnel) receive() {
	if t.released != nil && !t.remoteSpeaksFirst() {
		return
	}
	t.clientEnd.BeginStream()
	t.pass(&t.clientEnd, &t.remoteEnd, &t.remote.pending, t.flow.countReceived)
}

func (t *tunnel) remoteSpeaksFirst() bool {
	defer close(t.released)
	var err error
	if len(t.remote.pending) == 0 {
		err = t.remote.fill()
	}
	if !t.taken.CompareAndSwap(false, true) {
		return false
	}
	if err != nil && !errors.Is(err, io.EOF) {
		t.client.reset()
	}
	return true
}

func (t *tunnel) pass(to, from *relay.End, pending *[]byte, count func(int64)) {
	if len(*pending) > 0 {
		n, _ := to.Write(*pending) // The relay meets the same failure.
		count(int64(n))
	}
	*pending = nil
	from.PassTo(to, count)
	if t.finished.Add(1) == 2 {
		t.client.Close()
	}
}
