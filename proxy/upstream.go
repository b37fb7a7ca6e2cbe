package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/egressbox/egressbox/policy"
)

var errUpstreamPassword = errors.New("it wants a valid user name and password")

func speaksHTTP(upstream *url.URL) bool {
	return upstream.Scheme == "http" || upstream.Scheme == "https"
}

// prefersForwarding reports whether a tunnel should wait to see if it carries
// plain requests, since many upstream proxies allow no tunnel to port 80.
func (r *route) prefersForwarding() bool {
	return r.upstream != nil && speaksHTTP(r.upstream) && r.target.Port == httpPort && r.target.Host.IsName()
}

// dialUpstream connects to the route's upstream proxy and, unless forward is
// set, has it open a tunnel. The user chose that proxy, so it is not judged.
func (p *Proxy) dialUpstream(ctx context.Context, r *route, forward bool) (*bufferedConn, error) {
	limited, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := p.connectUpstream(limited, r.upstream)
	remote := &bufferedConn{Conn: conn}
	if err == nil && !forward {
		stop := context.AfterFunc(limited, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
		if speaksHTTP(r.upstream) {
			err = requestTunnel(remote, r.upstream.User, r.target)
		} else {
			err = requestSOCKS(remote, r.upstream.User, r.target)
		}
		if !stop() {
			err = limited.Err()
		}
		if err != nil {
			closeNow(conn)
		}
	}
	if _, isAboutTarget := errors.AsType[*refusal](err); err == nil || isAboutTarget || ctx.Err() != nil {
		return remote, err
	}
	return nil, p.upstreamFailed(r.upstream, err)
}

func (p *Proxy) connectUpstream(ctx context.Context, upstream *url.URL) (net.Conn, error) {
	port, known := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[upstream.Scheme]
	if !known || upstream.Hostname() == "" {
		return nil, errors.New("its URL must be http, https, socks5 or socks5h, with a host")
	}
	address := net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), port))
	if upstream.Scheme == "https" {
		dialer := tls.Dialer{NetDialer: newDialer().Net(), Config: &tls.Config{RootCAs: p.roots}}
		return dialer.DialContext(ctx, "tcp", address)
	}
	return newDialer().DialContext(ctx, "tcp", address)
}

// upstreamFailed tells the user which proxy failed and why, and the client neither.
func (p *Proxy) upstreamFailed(upstream *url.URL, err error) *refusal {
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err // Without the local port, so that repeats are alike.
	}
	p.server.notices.Send(fmt.Sprintf("cannot use the upstream proxy %s://%s: %v", upstream.Scheme, upstream.Host, err))
	return badGateway("proxy_configuration_error", "the upstream proxy cannot be used")
}

func upstreamRefused(target policy.Target, answer string) *refusal {
	return badGateway("destination_unavailable", "the upstream proxy did not connect to "+target.String()+" ("+answer+")")
}

func requestTunnel(remote *bufferedConn, user *url.Userinfo, target policy.Target) error {
	request := fmt.Appendf(nil, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", target)
	if user != nil {
		password, _ := user.Password()
		request = fmt.Appendf(request, "Proxy-Authorization: Basic %s\r\n", base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if _, err := remote.Write(append(request, "\r\n"...)); err != nil {
		return err
	}
	head, err := remote.peekHead()
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(remote.take(len(head)))), &http.Request{Method: http.MethodConnect})
	if err != nil {
		return errors.New("it does not speak HTTP")
	}
	switch status := response.StatusCode; {
	case status == http.StatusProxyAuthRequired, status == http.StatusUnauthorized:
		return errUpstreamPassword
	case status/100 != 2:
		return upstreamRefused(target, fmt.Sprint("status ", status))
	}
	return nil
}

// filterForwarded withholds an upstream proxy's own answers to a forwarded
// request: its challenge, and error pages that may quote our credentials.
func (p *Proxy) filterForwarded(r *route, response *http.Response) *refusal {
	switch status := response.StatusCode; {
	case status == http.StatusProxyAuthRequired,
		status == http.StatusUnauthorized && strings.HasPrefix(response.Header.Get("Server"), "tinyproxy"):
		return p.upstreamFailed(r.upstream, errUpstreamPassword)
	case r.upstream.User != nil && response.Header.Get("X-Squid-Error") != "":
		return upstreamRefused(r.target, fmt.Sprint("status ", status))
	}
	return nil
}
