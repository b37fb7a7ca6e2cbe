package proxy

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// A pooledConn is a transport's connection to the remote end.
type pooledConn struct {
	*bufferedConn
	flow  *flow
	owner atomic.Pointer[tally] // of the request that dialled it, then of the last to use it

	mu     sync.Mutex
	bodies int // of requests, partly sent
}

func (x *exchange) newPooledConn(remote *bufferedConn, f *flow) *pooledConn {
	c := &pooledConn{bufferedConn: remote, flow: f}
	c.owner.Store(x.flow.tally)
	return c
}

func pooledConnOf(conn net.Conn) *pooledConn {
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		conn = secure.NetConn()
	}
	return conn.(*pooledConn)
}

// claimConn has the bytes of the request's connection counted for the exchange.
func (x *exchange) claimConn(request *http.Request) *http.Request {
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { pooledConnOf(info.Conn).owner.Store(x.flow.tally) }}
	return request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
}

func (c *pooledConn) Read(space []byte) (n int, err error) {
	defer c.recoverPanic()
	n, err = c.bufferedConn.Read(space)
	c.flow.proxy.count(c.owner.Load(), 0, int64(n)) // The read may have begun under the last owner.
	return n, err
}

func (c *pooledConn) Write(data []byte) (n int, err error) {
	defer c.recoverPanic()
	owner := c.owner.Load()
	owner.hold() // The answer can end the request before the write has returned.
	defer owner.release()
	n, err = c.bufferedConn.Write(data)
	c.flow.proxy.count(owner, int64(n), 0)
	return n, err
}

// recoverPanic guards a Meter's calls on net/http's goroutines, which recover from nothing.
func (c *pooledConn) recoverPanic() {
	if panicValue := recover(); panicValue != nil {
		c.flow.end()
		c.flow.proxy.server.notices.Panicked(droppedConnection, panicValue)
	}
}

func (c *pooledConn) Close() error {
	c.flow.end()
	return nil
}
