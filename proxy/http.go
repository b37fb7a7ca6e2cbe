package proxy

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
)

type clientKey struct{}

// serveHTTP gives conn, which is a client or TLS over one, to net/http.
func (s *server) serveHTTP(conn net.Conn) {
	if c, ok := conn.(*client); ok {
		// net/http does not forgive blank lines before a first request.
		c.pending = bytes.TrimLeft(c.pending, "\r\n")
	}
	// It returns at once, and serves conn on a goroutine of its own.
	_ = s.httpServer().Serve(&singleListener{conn})
}

// newHTTPServer returns a server that needs no closing: it has no goroutine but its clients'.
func (s *server) newHTTPServer() *http.Server {
	return &http.Server{
		Handler:                      s,
		ReadHeaderTimeout:            s.handshakeTimeout,
		IdleTimeout:                  keepAliveTimeout,
		MaxHeaderBytes:               maxHeadSize,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0),
		ConnState:                    func(conn net.Conn, state http.ConnState) { clientOf(conn).stateChanged(state) },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, clientKey{}, clientOf(conn))
		},
	}
}

func clientOf(conn net.Conn) *client {
	if c, ok := conn.(*client); ok {
		return c
	}
	return conn.(interface{ NetConn() net.Conn }).NetConn().(*recordWriter).client
}

func (s *server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	c := request.Context().Value(clientKey{}).(*client)
	c.heads.unanswered.Store(false)
	c.writes.Store(0)
	defer func() {
		if panicValue := recover(); panicValue != nil {
			if panicValue != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
				c.reportPanic(panicValue)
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
			defer c.recoverPanic()
			c.pending = slices.Concat(early, c.pending)
			s.serveConnect(c, request.RequestURI, authorization)
		}
		return
	}
	p := c.authenticate(basicCredentials(authorization))
	if p == nil || s != p.server && !c.acquireKeepAlive(p) {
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

// A singleListener yields one connection that was accepted elsewhere.
type singleListener struct{ conn net.Conn }

func (l *singleListener) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*singleListener) Close() error   { return nil }
func (*singleListener) Addr() net.Addr { return &net.TCPAddr{} }
