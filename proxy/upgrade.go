package proxy

import (
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egressbox/egressbox/internal/relay"
)

func (x *exchange) isSwitch(response *http.Response) bool {
	if response.StatusCode != http.StatusSwitchingProtocols || x.upgrade == "" {
		return false
	}
	_, isStream := response.Body.(io.ReadWriteCloser)
	return isStream && httpguts.HeaderValuesContainsToken([]string{x.upgrade}, response.Header.Get("Upgrade"))
}

// watchConn notes the request's connection, which the response's body hides.
func (x *exchange) watchConn(request *http.Request) *http.Request {
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { x.remoteConn = info.Conn }}
	return request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
}

// A switchedBody is the remote end after a switch, with a way to reset it.
type switchedBody struct {
	io.ReadWriteCloser
	conn   net.Conn
	client *client
}

func (b switchedBody) NetConn() net.Conn { return b.conn }

func (b switchedBody) CloseWrite() error {
	relay.CloseWrite(b.ReadWriteCloser)
	b.client.sendsTo.Store(nil)
	return nil
}

func (x *exchange) switchProtocols(response *http.Response) {
	remote := response.Body.(io.ReadWriteCloser)
	defer remote.Close()
	conn, early, err := hijack(x.writer)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer conn.Close()
	c := clientOf(conn)
	if x.remoteConn != nil { // An Interceptor may answer by itself.
		remote = switchedBody{remote, x.remoteConn, c}
		c.sendsTo.Store(&bufferedConn{Conn: x.remoteConn})
	}
	x.flow.atEnd(func(aborted bool) {
		if aborted && c.sendsTo.Load() != nil {
			relay.ResetOnClose(c)
			relay.Reset(remote)
		}
		if aborted {
			c.reset()
		}
		go remote.Close() // TLS may wait to send close_notify.
	})
	header, protocol := response.Header, response.Header.Get("Upgrade")
	removeHopByHop(header)
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", protocol)
	var head strings.Builder
	_ = header.Write(&head) // Memory to memory.
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n"+head.String()+"\r\n"); err == nil {
		remoteEnd := &relay.End{Conn: remote}
		x.flow.remote.Store(remoteEnd)
		relay.Join(&relay.End{Conn: &bufferedConn{Conn: conn, pending: early}, Killed: x.flow.proxy.ctx.Done()}, remoteEnd, nil, nil)
	}
}
