package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

func (p *Proxy) newTransport() *http.Transport {
	return &http.Transport{
		Proxy: func(request *http.Request) (*url.URL, error) {
			x := exchangeOf(request.Context())
			if !x.isForwarded() {
				return nil, nil
			}
			// Always http: any TLS to the upstream proxy is the dialer's work.
			return &url.URL{Scheme: "http", Host: x.route.upstream.Host, User: x.route.upstream.User}, nil
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return exchangeOf(ctx).dial()
		},
		TLSClientConfig:        &tls.Config{RootCAs: p.roots},
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		MaxIdleConns:           maxPooled,
		MaxIdleConnsPerHost:    maxPooled,
		IdleConnTimeout:        pooledTimeout,
		MaxResponseHeaderBytes: maxResponseHead,
	}
}

// newHTTP1Transport has connections that carry one request at a time, so that each byte has one owner.
// It also spares an intercepted HTTP/1 client the cost of HTTP/2 further on, which would slow its downloads by a fifth.
func (p *Proxy) newHTTP1Transport() *http.Transport {
	transport := p.newTransport()
	transport.ForceAttemptHTTP2 = false
	return transport
}

// isForwarded reports whether the upstream proxy gets the request itself, and
// not a request for a tunnel. A tunnel that is open already is kept to.
func (x *exchange) isForwarded() bool {
	return x.route.upstream != nil && speaksHTTP(x.route.upstream) && x.scheme == "http" && x.upgrade == "" &&
		(x.session == nil || x.session.transport == nil)
}

// RoundTrip sends a request to the exchange's target, and to no other.
func (x *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	p := x.flow.proxy
	if x.route.intercept {
		if request.URL.Scheme != x.scheme || !x.isTarget(request.URL.Host) {
			return nil, badGateway("proxy_internal_error", "the request was rewritten to another destination")
		}
		request = request.WithContext(context.WithValue(request.Context(), exchangeKey{}, x))
	}
	if x.upgrade != "" {
		request = x.watchConn(request)
	}
	forwarded := x.isForwarded()
	if forwarded {
		if strings.EqualFold(request.Method, http.MethodTrace) {
			return nil, badRequest(http.StatusMethodNotAllowed, "TRACE is not sent to an upstream proxy, which would echo its credentials")
		}
		request.Host = request.URL.Host // Go builds the URL for a proxy from it.
		if request.URL.Path == "*" {
			request.URL.Path, request.URL.RawPath = "", "" // It would be joined to the host's name.
		}
	} else if raw := request.URL.RawPath; raw != "" && !x.route.intercept && !strings.HasPrefix(raw, "//") {
		request.URL.Opaque = raw // Go would respell a path that holds characters such as |.
	}
	transport := p.pool
	if x.session != nil && x.session.transport != nil {
		transport = x.session.transport
	} else if x.flow.tally != nil || x.records != nil {
		transport, request = p.http1Pool(), x.claimConn(request)
	}
	send := (*http.Transport).RoundTrip
	if request.Body != nil && request.Body != http.NoBody {
		send = x.sendBody
	}
	response, err := send(transport, request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		// Only our own phrases are passed on. The remote end's could echo a secret.
		response.Status = strconv.Itoa(response.StatusCode) + " " + http.StatusText(response.StatusCode)
	}
	if err == nil && forwarded {
		if refused := p.filterForwarded(x.route, response); refused != nil {
			response.Body.Close()
			return nil, refused
		}
	}
	return response, err
}

// dial makes a connection for the pool. It can outlive the exchange, so it is a flow of its own.
func (x *exchange) dial() (conn net.Conn, err error) {
	p := x.flow.proxy
	f, refused := p.newFlow(context.Background(), x.flow.client, x.flow.via, x.route.target, true)
	if refused != nil {
		return nil, refused
	}
	defer func() {
		if panicValue := recover(); panicValue != nil {
			p.server.notices.Panicked(droppedConnection, panicValue)
			err = badGateway("proxy_internal_error", "the proxy failed")
		}
		if err != nil {
			f.end()
		}
	}()
	if x.session != nil && x.session.transport != nil {
		stop := context.AfterFunc(x.flow.ctx, f.end) // No other tunnel can use it.
		f.atEnd(func(bool) { stop() })
		if firstConn := x.session.firstConn.Swap(nil); firstConn != nil {
			f.closeAtEnd(firstConn.Conn)
			return x.newPooledConn(firstConn, f), nil
		}
	}
	remote, refused := f.dial(x.flow.ctx, x.route, x.isForwarded())
	if refused != nil {
		return nil, refused
	}
	return x.newPooledConn(remote, f), nil
}
