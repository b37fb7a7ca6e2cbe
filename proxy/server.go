package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
)

// An httpServer is an [http.Server] that is handed its connections.
type httpServer struct {
	*http.Server
	queue *connQueue
}

type clientKey struct{}

// serveHTTP gives conn, which is a client or TLS over one, to net/http.
func (f *front) serveHTTP(conn net.Conn) {
	if c, ok := conn.(*client); ok {
		// net/http does not forgive blank lines before a first request.
		c.pending = bytes.TrimLeft(c.pending, "\r\n")
	}
	f.mu.Lock()
	if f.server == nil && !f.closed {
		f.server = f.startHTTPServer()
	}
	server := f.server
	f.mu.Unlock()
	if server == nil {
		conn.Close()
		return
	}
	select {
	case server.queue.conns <- conn:
	case <-server.queue.closed:
		conn.Close()
	}
}

func (f *front) startHTTPServer() *httpServer {
	server := &httpServer{
		queue: &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})},
		Server: &http.Server{
			Handler:                      f,
			ReadHeaderTimeout:            f.handshakeTimeout,
			IdleTimeout:                  keepAliveTimeout,
			MaxHeaderBytes:               maxHeadSize,
			DisableGeneralOptionsHandler: true,
			ErrorLog:                     log.New(io.Discard, "", 0),
			ConnState:                    func(conn net.Conn, state http.ConnState) { clientOf(conn).stateChanged(state) },
			ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
				return context.WithValue(ctx, clientKey{}, clientOf(conn))
			},
		},
	}
	go func() { _ = server.Serve(server.queue) }() // It fails only once it is closed.
	return server
}

func clientOf(conn net.Conn) *client {
	if c, ok := conn.(*client); ok {
		return c
	}
	return conn.(*tls.Conn).NetConn().(*client)
}

func (f *front) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	c := request.Context().Value(clientKey{}).(*client)
	c.heads.unanswered.Store(false)
	c.answers.Store(0)
	defer func() {
		if fault := recover(); fault != nil {
			if fault != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
				c.panicked(fault)
			}
			if request.ProtoMajor == 1 && request.ProtoMinor == 0 {
				c.reset() // Closing is how a whole HTTP/1.0 body ends.
			}
			panic(http.ErrAbortHandler)
		}
	}()
	if c.session != nil {
		c.session.ServeHTTP(w, request)
		return
	}
	authorization := request.Header.Get("Proxy-Authorization")
	if request.Method == http.MethodConnect {
		if _, early, err := hijack(w); err == nil {
			defer c.contain()
			c.pending = slices.Concat(early, c.pending)
			f.serveConnect(c, request.RequestURI, authorization)
		}
		return
	}
	p := c.authenticate(basicCredentials(authorization))
	if p == nil || f != p.front && !c.takeRoom(p) {
		w.Header().Set("Connection", "close")
	}
	if p == nil {
		needsPassword().ServeHTTP(w, request)
		return
	}
	p.servePlain(w, request)
}

// hijack takes a connection from net/http, with the bytes that it had read ahead.
func hijack(w http.ResponseWriter) (net.Conn, []byte, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	early, err := buffered.Peek(buffered.Reader.Buffered())
	return conn, early, err
}

// A connQueue is a listener for connections that were accepted elsewhere.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (*connQueue) Addr() net.Addr { return &net.TCPAddr{} }
