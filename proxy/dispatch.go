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
	sshPort   = 22
	httpPort  = 80
	httpsPort = 443
)

// dispatch finds out what a client of the proxy port wants. Tunnels stay clear of
// net/http, whose buffers and goroutines they have no use for.
func (s *server) dispatch(c *client) {
	c.beginHandshake()
	if err := c.fill(); err != nil {
		c.failHandshake(err)
		return
	}
	if c.pending[0] == socksVersion {
		s.serveSOCKS(c)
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
		c.replyAndClose(refused.bytes())
	case err != nil:
		c.failHandshake(err)
	case protocol != sniff.HTTP:
		c.replyAndClose(badRequest(http.StatusBadRequest, "this port speaks plain HTTP and SOCKS5; the proxy's URL starts with http:// or socks5h://").bytes())
	case bytes.HasPrefix(head, []byte("CONNECT ")):
		c.endHandshake()
		request, err := sniff.ParseHead(c.take(len(head)))
		if err != nil || !strings.HasPrefix(request.Version, "HTTP/1.") {
			c.replyAndClose(badRequest(http.StatusBadRequest, "the CONNECT request is malformed").bytes())
			return
		}
		s.serveConnect(c, request.Target, request.ProxyAuthorization)
	default:
		c.endHandshake()
		s.serveHTTP(c)
	}
}

func (s *server) serveConnect(c *client, authority, authorization string) {
	c.via = policy.ViaConnect
	p := c.authenticate(basicCredentials(authorization))
	if p == nil {
		c.replyAndClose(needsPassword().bytes())
	} else if refused := p.serveTunnel(c, authority, []byte("HTTP/1.1 200 Connection established\r\n\r\n")); refused != nil {
		c.replyAndClose(refused.bytes())
	}
}
