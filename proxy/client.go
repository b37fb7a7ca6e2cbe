package proxy

import (
	"container/list"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

// A client is an accepted connection. One goroutine at a time reads it, and
// whichever holds it last closes it.
type client struct {
	bufferedConn
	server *server
	via    policy.Via

	proxy          atomic.Pointer[Proxy]        // the one that its last credentials chose
	flow           atomic.Pointer[flow]         // its tunnel or plain request, which ends with the connection
	sendsTo        atomic.Pointer[bufferedConn] // the remote end of an upgrade, until it has all that the client sent
	session        *session                     // set if net/http serves the tunnel
	handshake      atomic.Pointer[list.Element] // its entry in server.handshakes, during a handshake
	keepAliveOwner atomic.Pointer[Proxy]        // whose limit it counts against between requests, behind a Gate
	status         atomic.Pointer[string]       // for the status line of the response that net/http is about to write
	closed         atomic.Bool
	heads          headWatch

	sawEOF    atomic.Bool  // net/http has read the end of its stream
	writes    atomic.Int64 // writes to it since its last request began
	isFlushed atomic.Bool  // its tunnel holds nothing for the remote end

	progress relay.Progress // of its upload, during a flush
}

func (c *client) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	defer c.server.forget(c)
	err := c.Conn.Close()
	c.leaveHandshakes()
	c.releaseKeepAlive()
	if f := c.flow.Load(); f != nil {
		f.end()
	}
	return err
}

// reset ends the connection so that neither side takes a cut stream for a whole one.
func (c *client) reset() {
	if remote := c.sendsTo.Load(); remote != nil {
		relay.ResetOnClose(remote)
	}
	relay.Reset(c.Conn)
	c.Close()
}

// recoverPanic is deferred by each goroutine, so that a panic ends one connection only.
func (c *client) recoverPanic() {
	if panicValue := recover(); panicValue != nil {
		defer c.reportPanic(panicValue)
		defer func() { _ = recover() }() // Closing calls the Meter, which may be what failed.
		c.reset()
	}
}

// reportPanic tells the client's own proxy, once that is known.
func (c *client) reportPanic(panicValue any) {
	if p := c.proxy.Load(); p != nil {
		p.server.notices.Panicked(droppedConnection, panicValue)
	} else {
		c.server.notices.Panicked(droppedConnection, panicValue)
	}
}

// authenticate returns the proxy that serves these credentials, or nil.
func (c *client) authenticate(user, password string) *Proxy {
	c.proxy.Store(nil) // A panic in choose is not the last proxy's to hear of.
	p := c.server.choose(user, password)
	c.proxy.Store(p)
	// A request with neither user nor password is not counted as wrong_token: many clients first try so, to be told that they need them.
	if p == nil && user+password != "" && c.server.refusedUser != nil {
		c.server.refusedUser(policy.Event{Time: time.Now(), Via: c.via, Verdict: policy.Block(policy.ReasonWrongToken)}, c.origin(), user)
	}
	return p
}

func (c *client) isIdle() bool { return c.handshake.Load() != nil || c.heads.idle.Load() }

func (c *client) report(refused *refusal) { c.reportAs(c.via, refused) }

// reportAs uses via only if the client has no flow.
func (c *client) reportAs(via policy.Via, refused *refusal) {
	if f := c.flow.Load(); f != nil {
		_ = f.report(refused)
	} else {
		c.server.emit(c, via, policy.Target{}, refused.verdict, refused.detail)
	}
}

// failHandshake ends a handshake that failed with err.
func (c *client) failHandshake(err error) {
	if refused := limitBehind(err); refused != nil {
		c.report(refused)
	}
	c.leaveHandshakes()
	c.reset()
}

// limitBehind returns nil unless err says that a handshake met a limit.
func limitBehind(err error) *refusal {
	switch {
	case errors.Is(err, errTooLarge):
		return overLimit("a request head or TLS hello is too large")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return overLimit("a handshake was not finished in time")
	}
	return nil
}

// replyAndClose sends a last reply and closes. Closing over unread bytes would reset
// the connection, which can destroy that reply, so it reads on for a moment.
func (c *client) replyAndClose(reply []byte) {
	defer c.Close()
	c.leaveHandshakes()
	_ = c.SetDeadline(time.Now().Add(lingerTimeout))
	if _, err := c.Write(reply); err == nil {
		relay.FlushOnClose(c.Conn)
		relay.CloseWrite(c.Conn)
		_, _ = io.Copy(io.Discard, c.Conn)
	}
}

// watchHangUp calls gone if the client leaves before stop is called.
func (c *client) watchHangUp(gone func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer c.recoverPanic()
		var err error
		for err == nil {
			err = c.fill()
		}
		// A client that has spoken may half-close and wait, unless it spoke TLS or HTTP.
		protocol := new(sniff.Classifier).Feed(c.pending)
		mayWait := errors.Is(err, io.EOF) && len(c.pending) > 0 && protocol != sniff.TLS && protocol != sniff.HTTP
		if !mayWait && !errors.Is(err, errTooLarge) && !errors.Is(err, os.ErrDeadlineExceeded) {
			gone()
		}
	}()
	return func() {
		_ = c.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = c.SetReadDeadline(time.Time{})
	}
}
