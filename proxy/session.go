package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

// A session is a tunnel whose requests net/http serves.
type session struct {
	flow    *flow
	route   *route
	records *recordWriter // set if it speaks TLS
	// A tunnel that was dialled before it turned out to be HTTP has a transport
	// of its own, which starts with that connection. So has an intercepted one
	// with a tally, since HTTP/2 would mix its bytes with those of others.
	transport *http.Transport
	firstConn atomic.Pointer[bufferedConn]
}

// serve hands conn, which is c or TLS over it, to net/http.
func (s *session) serve(c *client, conn net.Conn) {
	c.session = s
	if secure, ok := conn.(*tls.Conn); ok && secure.ConnectionState().NegotiatedProtocol != "h2" {
		conn = secureClient{secure}
	}
	s.flow.proxy.server.serveHTTP(conn)
}

// intercept serves a tunnel to a host that the Interceptor claims.
func (s *session) intercept(c *client) {
	c.beginHandshake()
	var conn net.Conn = c
	protocol, err := c.classify()
	switch {
	case protocol == sniff.TLS:
		conn, err = s.handshake(c)
	case protocol == sniff.Other, limitBehind(err) != nil:
		err = notInterceptable(s.flow.target, s.route.hint)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		_ = s.flow.report(refused)
	}
	if err != nil {
		c.failHandshake(err)
		return
	}
	if secure, ok := conn.(*tls.Conn); ok && s.flow.tally != nil {
		s.transport = s.flow.proxy.newTransport()
		s.transport.ForceAttemptHTTP2 = secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	c.endHandshake()
	s.serve(c, conn)
}

func (s *session) handshake(c *client) (*tls.Conn, error) {
	p, target := s.flow.proxy, s.flow.target
	name, err := sniff.ServerName(&lookahead{conn: &c.bufferedConn})
	switch {
	case limitBehind(err) != nil, isHangUp(err):
		return nil, err
	case err != nil:
		return nil, unreadableName(target)
	}
	if name != "" {
		if refused := s.flow.checkAuthority(s.route, name); refused != nil {
			return nil, refused
		}
	}
	certificate, err := p.options.Interceptor.Certificate(target.Host)
	if err != nil {
		p.server.notices.Send("cannot make a certificate for " + target.Host.String() + ": " + err.Error())
		return nil, err
	}
	s.records = &recordWriter{client: c}
	conn := tls.Server(s.records, &tls.Config{
		Certificates:           []tls.Certificate{*certificate},
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true, // Their key would last for this connection only.
	})
	err = conn.Handshake()
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		p.server.notices.Send("a client gave up on the intercepted host " + target.Host.String() + ", perhaps for not trusting the proxy's certificate: " + alert.Err.Error())
	}
	return conn, err
}

// ServeHTTP serves one request. The tunnel's decision covers it, so nobody is asked.
func (s *session) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	p := s.flow.proxy
	defer p.requests.Add(-1)
	if p.requests.Add(1) > int64(p.options.MaxConnections) {
		s.flow.report(overLimit("too many requests in flight")).ServeHTTP(w, request)
		return
	}
	if request.Method == http.MethodConnect {
		badRequest(http.StatusMethodNotAllowed, "CONNECT is not allowed inside this tunnel").ServeHTTP(w, request)
		return
	}
	if !s.route.intercept {
		ctx, cancel := s.ignoreHalfClose(request.Context())
		defer cancel()
		request = request.WithContext(ctx)
	}
	r := *s.route
	r.epoch = p.epoch.Load()
	refused := s.flow.checkAuthority(&r, request.Host)
	if refused == nil {
		refused = s.flow.recheck()
	}
	if refused == nil {
		refused = p.resolveRoute(request.Context(), &r)
	}
	if refused != nil {
		s.flow.report(refused).ServeHTTP(w, request)
		return
	}
	x := &exchange{flow: s.flow, route: &r, session: s, scheme: "http"}
	if s.records != nil {
		x.scheme = "https"
	}
	if request.ProtoMajor == 1 {
		x.records = s.records
	}
	x.serve(w, request)
}

// ignoreHalfClose keeps a request going after its client has finished sending,
// which net/http takes for a hang-up. The two look alike until a write fails, so
// such a request ends once its answer stalls.
func (s *session) ignoreHalfClose(request context.Context) (context.Context, context.CancelFunc) {
	c := request.Value(clientKey{}).(*client)
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	stop := context.AfterFunc(request, func() {
		defer cancel()
		for seen := int64(-1); c.sawEOF.Load() && seen != c.writes.Load(); {
			seen = c.writes.Load()
			select {
			case <-ctx.Done():
				return
			case <-s.flow.ctx.Done():
				return
			case <-time.After(halfCloseTimeout):
			}
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}
