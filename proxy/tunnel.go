package proxy

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/egressbox/egressbox/internal/relay"
)

// A tunnel joins a client to the far side, with a goroutine for each direction.
type tunnel struct {
	client   *client
	far      *peer
	flow     *flow
	route    *route
	finished atomic.Int32 // directions

	clientEnd, farEnd relay.End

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
	growStack()
	f, refused := p.open(context.Background(), c, authority, 0)
	if refused != nil {
		return refused
	}
	r, refused := f.admit(c)
	var far *peer
	if refused == nil && !r.intercept && !r.prefersForwarding() {
		// A client that waits to hear of its tunnel has sent nothing through it.
		c.isFlushed.Store(len(established) > 0 && len(c.pending) == 0)
		far, refused = f.dial(f.ctx, r, false)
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
	if far == nil {
		if c.sendsHTTP1Soon() {
			(&session{flow: f, route: r}).serve(c, c)
			return nil
		}
		if far, refused = f.dial(f.ctx, r, false); refused != nil {
			c.reset()
			return nil
		}
	}
	// New goroutines, because dialling has grown this one's stack.
	t := &tunnel{client: c, far: far, flow: f, route: r}
	t.clientEnd.Conn, t.farEnd.Conn = c.Conn, far.Conn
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

// growStack makes room for a dial or a TLS hello in one step, while there are
// few frames to move. Growing by halves took a twentieth of each new tunnel's time.
//
//go:noinline
func growStack() {
	var room [6 << 10]byte
	runtime.KeepAlive(&room)
}

func (t *tunnel) send() {
	defer t.client.contain()
	t.client.take(t.passed)
	t.client.sendsTo.Store(t.far)
	t.pass(&t.farEnd, &t.clientEnd, &t.client.pending, t.flow.proxy.countSent)
	t.client.sendsTo.Store(nil)
	t.client.isFlushed.Store(true)
}

func (t *tunnel) receive() {
	defer t.client.contain()
	if t.released != nil && !t.farSideSpeaksFirst() {
		return
	}
	t.pass(&t.clientEnd, &t.farEnd, &t.far.pending, t.flow.proxy.countReceived)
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
