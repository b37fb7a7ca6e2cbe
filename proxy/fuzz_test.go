package proxy

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

// FuzzProxyPort sends bytes to the proxy port, where only allowed.test may be reached.
func FuzzProxyPort(f *testing.F) {
	for _, seed := range []string{
		connectTo("allowed.test:443") + hello("denied.test", 100), connectTo("allowed.test:80") + get("/", "denied.test"),
		socksTo("allowed.test", 7) + "x", "\x05\x01\x02\x01\x01u\x01p\x05\x01\x00\x04", get("http://denied.test/", "allowed.test"),
		"CONNECT allowed.test:7 HTTP/1.1\r\nProxy-Authorization: Basic dTpw\r\n\r\n",
		get("http://allowed.test/", "x", "Proxy-Authorization: basic  dTpwOnE="),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		w := newWorld(t, tcpOrigin(t, echo))
		w.setRules("allowed.test")
		w.dial().send(string(data)).closeWrite().readAll()
		for _, name := range recorded(w, &w.lookups) {
			equal(t, "look-up", name, "allowed.test.")
		}
		equal(t, "notices of a panic", len(recorded(w, &w.notices)), 0)
	})
}

func FuzzSOCKSMessage(f *testing.F) {
	f.Add(socksReply(socksSucceeded))
	f.Add([]byte(socksTo("::1", 80)[3:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := &bufferedConn{pending: append(bytes.Clone(data), make([]byte, 300)...)}
		size := len(whole.pending)
		code, authority, err := readSOCKSMessage(whole)
		if err != nil {
			return
		}
		// A message must need no byte beyond those that it took.
		exact := &bufferedConn{pending: append(bytes.Clone(data), make([]byte, 300)...)[:size-len(whole.pending)]}
		again, same, _ := readSOCKSMessage(exact)
		equal(t, "code", again, code)
		equal(t, "authority", same, authority)
	})
}

// A recording plays back an upstream proxy's bytes, and drops what is written to it.
type recording struct {
	net.Conn
	reply io.Reader
}

func (r recording) Read(space []byte) (int, error) { return r.reply.Read(space) }
func (recording) Write(data []byte) (int, error)   { return len(data), nil }

// FuzzUpstreamReply holds that a tunnel opens only on a reply of success, that it
// starts at the byte after that reply, and that no error quotes the upstream's text.
func FuzzUpstreamReply(f *testing.F) {
	for _, seed := range []string{
		established + "220 ready", "HTTP/1.0 200 OK\nContent-Length: 5\n\nearly", "HTTP/1.1 407 secret\r\n\r\n", "HTTP/1.1 503 secret\r\n\r\n",
		"\x05\x00" + string(socksReply(socksSucceeded)) + "early", "\x05\x02\x01\x00\x05\x00\x00\x03\x01a\x00\x07", "\x05\x02\x01\x01", "\x05\xff",
	} {
		f.Add([]byte(seed))
	}
	target := must(policy.ParseTarget("allowed.test", 443))
	f.Fuzz(func(t *testing.T, reply []byte) {
		for start, request := range map[string]func(*bufferedConn, *url.Userinfo, policy.Target) error{"HTTP/": requestTunnel, "\x05": requestSOCKS} {
			open := func(reply []byte) (unread []byte, err error) {
				remote := &bufferedConn{Conn: recording{reply: bytes.NewReader(reply)}}
				err = request(remote, url.UserPassword("me", "secret"), target)
				return must(io.ReadAll(remote)), err
			}
			unread, err := open(reply)
			if err != nil {
				equal(t, "a secret in "+err.Error(), strings.Contains(err.Error(), "secret"), false)
				continue
			}
			equal(t, "the reply is of this protocol", bytes.HasPrefix(reply, []byte(start)), true)
			equal(t, "the rest is unchanged", bytes.HasSuffix(reply, unread), true)
			_, err = open(reply[:len(reply)-len(unread)])
			equal(t, "error for the reply alone", err, nil)
			_, err = open(reply[:len(reply)-len(unread)-1])
			equal(t, "a cut reply opens a tunnel", err == nil, false)
		}
	})
}
