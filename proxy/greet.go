package proxy

import (
	"bytes"
	"errors"
	"net/http"
	"strings"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// greet finds out what a client of the proxy port wants. Tunnels stay clear of
// net/http, whose buffers and goroutines they have no use for.
func (f *front) greet(c *client) {
	c.beginHandshake()
	if err := c.fill(); err != nil {
		c.abandon(err)
		return
	}
	if c.pending[0] == socksVersion {
		f.serveSOCKS(c)
		return
	}
	protocol, err := c.classify()
	var head []byte
	if protocol == sniff.HTTP {
		head, err = c.peekHead()
	}
	switch {
	case errors.Is(err, errTooLarge):
		refused := limitBehind(err)
		refused.status, refused.code = http.StatusRequestHeaderFieldsTooLarge, "http_request_error"
		c.report(refused)
		c.farewell(refused.bytes())
	case err != nil:
		c.abandon(err)
	case protocol != sniff.HTTP:
		c.farewell(badRequest(http.StatusBadRequest, "this port speaks plain HTTP and SOCKS5; the proxy's URL starts with http:// or socks5h://").bytes())
	case bytes.HasPrefix(head, []byte("CONNECT ")):
		c.endHandshake()
		request, err := sniff.ParseHead(c.take(len(head)))
		if err != nil || !strings.HasPrefix(request.Version, "HTTP/1.") {
			c.farewell(badRequest(http.StatusBadRequest, "the CONNECT request is malformed").bytes())
			return
		}
		f.serveConnect(c, request.Target, request.ProxyAuthorization)
	default:
		c.endHandshake()
		f.serveHTTP(c)
	}
}

func (f *front) serveConnect(c *client, authority, authorization string) {
	c.via = policy.ViaConnect
	p := c.authenticate(basicCredentials(authorization))
	if p == nil {
		c.farewell(needsPassword().bytes())
	} else if refused := p.serveTunnel(c, authority, []byte("HTTP/1.1 200 Connection established\r\n\r\n")); refused != nil {
		c.farewell(refused.bytes())
	}
}

func (p *Proxy) serveCaptured(c *client) {
	destination := c.LocalAddr().String()
	refused := p.serveTunnel(c, destination, nil)
	if refused == nil {
		return
	}
	if strings.HasSuffix(destination, ":80") && c.sendsHTTP1Soon() {
		c.farewell(refused.bytes())
	} else {
		c.reset()
	}
}
