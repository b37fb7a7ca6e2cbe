package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
)

// lastWriteTime is what net/http gets to flush a request that it has called written.
const lastWriteTime = 100 * time.Millisecond

// An outflow is what a flow is sending to the remote end.
type outflow struct {
	remote   atomic.Pointer[relay.End]
	bodies   atomic.Int32 // of requests, partly sent
	stranded atomic.Bool  // its client left bytes behind before there was a remote end
}

func (o *outflow) isUploading() bool {
	remote := o.remote.Load()
	if remote == nil {
		return o.stranded.Load()
	}
	return o.bodies.Load() > 0 || remote.IsMidUpload()
}

func (f *flow) notifyCut() {
	f.proxy.server.notices.Send("an upload to " + f.target.String() + " was cut before its end; check what arrived there")
}

// A cut is a tunnel that failed during an upload. That is its client's to report,
// unless the client was ending, which shows only when the server stops just after.
type cut struct {
	flow *flow
	at   time.Time
}

const maxCuts, cutLifetime = 8, time.Second

// Killing is for just before some of the clients are killed, which then cannot
// report an upload that fails. For a moment, Notify hears of each.
func (p *Proxy) Killing() { p.server.killedAt.Store(new(time.Now())) }

func (s *server) isKilling() bool {
	killed := s.killedAt.Load()
	return killed != nil && time.Since(*killed) < cutLifetime
}

func (s *server) noteCut(f *flow) {
	s.mu.Lock()
	s.cuts = append(s.cuts[max(0, len(s.cuts)-maxCuts+1):], cut{f, time.Now()})
	s.mu.Unlock()
	if s.stopped.Load() {
		s.notifyCuts()
	}
}

func (s *server) notifyCuts() {
	s.mu.Lock()
	cuts := s.cuts
	s.cuts = nil
	s.mu.Unlock()
	for _, each := range cuts {
		if time.Since(each.at) < cutLifetime {
			each.flow.notifyCut()
		}
	}
}

// A bodyWatch has a connection reset if it closes while a request's body is part-way through it.
type bodyWatch struct {
	flow *flow

	mu      sync.Mutex
	conn    *pooledConn   // nil unless the body is being sent
	written chan struct{} // closes when conn is given up
	shared  bool          // HTTP/2 cuts a stream, and keeps the connection
}

// sendBody is transport.RoundTrip for a request that has a body.
func (x *exchange) sendBody(transport *http.Transport, request *http.Request) (*http.Response, error) {
	given := request.Context()
	if err := given.Err(); err != nil {
		request.Body.Close()
		return nil, err
	}
	watch, answered := &bodyWatch{flow: x.flow}, make(chan struct{})
	defer close(answered)
	ctx, cancel := context.WithCancel(context.WithoutCancel(given))
	context.AfterFunc(given, func() {
		defer cancel()
		if x.upload != nil {
			watch.await(answered)
		}
		watch.finish(false)
	})
	return transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:      func(info httptrace.GotConnInfo) { watch.begin(info.Conn) },
		WroteRequest: func(info httptrace.WroteRequestInfo) { watch.finish(info.Err == nil) },
	})))
}

func (w *bodyWatch) begin(conn net.Conn) {
	w.finish(false) // The transport may try a second connection.
	w.mu.Lock()
	defer w.mu.Unlock()
	secure, isTLS := conn.(*tls.Conn)
	w.shared = isTLS && secure.ConnectionState().NegotiatedProtocol == "h2"
	w.conn, w.written = pooledConnOf(conn), make(chan struct{})
	w.conn.addBodies(1)
	w.flow.remote.Store(&relay.End{Conn: w.conn})
	w.flow.tally.hold() // A body can still be going out when an early answer has ended its request.
	w.flow.bodies.Add(1)
}

func (w *bodyWatch) finish(whole bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn == nil {
		return
	}
	defer w.conn.recoverPanic()
	defer w.flow.tally.release()
	if !whole && !w.shared {
		closeNow(w.conn)
	}
	w.conn.addBodies(-1)
	w.flow.bodies.Add(-1)
	w.conn = nil
	close(w.written)
}

// await lets the last of a body go out after its client has hung up, which an
// HTTP/1 client may do once it has sent it all. A body that is short fails by itself.
func (w *bodyWatch) await(answered <-chan struct{}) {
	w.mu.Lock()
	written := w.written
	w.mu.Unlock()
	if written == nil {
		return
	}
	select {
	case <-written:
	case <-answered:
	case <-w.flow.done():
	}
	select {
	case <-time.After(lastWriteTime):
	case <-answered:
	case <-w.flow.done():
	}
}

func (c *pooledConn) addBodies(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bodies += delta; c.bodies > 0 {
		relay.ResetOnClose(c)
	} else {
		relay.FlushOnClose(c)
	}
}
