package proxy

import (
	"context"
	"encoding/base64"
	"net"
	"strings"

	"github.com/egressbox/egressbox/policy"
)

// A Gate serves many proxies on one port, to clients that give a password by
// Basic proxy authorization or SOCKS5.
type Gate struct{ server *server }

// NewGate returns a gate that calls choose for each request and tunnel, with
// empty strings if the client gave no password. choose returns nil to refuse,
// and should compare secrets in constant time.
//
// To replace a client's proxy, return the new one from choose. What the old one
// has open stays under its rules until it is rechecked, shut down or closed.
//
// report, which may be nil, hears of limits met before the client was known.
func NewGate(choose func(user, password string) *Proxy, report func(policy.Event)) *Gate {
	if choose == nil {
		choose = func(string, string) *Proxy { return nil }
	}
	s := newServer(choose, withoutOrigin(report), defaultMaxConnections())
	s.maxHandshakes = min(maxHandshakes, s.maxClients/4) // Unauthenticated connections must not crowd out the others.
	return &Gate{s}
}

// SetReportFrom replaces NewGate's report with one that also gets the origin, and
// each user and password that choose refuses, as [policy.ReasonWrongToken]. user
// is then what the client sent, and else empty. A request with no credentials is
// not reported. Call it before [Gate.Serve].
func (g *Gate) SetReportFrom(report func(event policy.Event, from policy.Origin, user string)) {
	g.server.events = func(event policy.Event, from policy.Origin) Meter {
		report(event, from, "")
		return nil
	}
	g.server.refusedUser = report
}

// SetNotify names the function that hears, as [Options.Notify] does, of faults
// at the gate's listeners and of those met before a client was known. A later
// fault goes to the client's own proxy. Call it before [Gate.Serve].
func (g *Gate) SetNotify(notify func(string)) { g.server.notices.Notify = notify }

// Serve is like [Proxy.Serve].
func (g *Gate) Serve(listener net.Listener) error {
	return g.server.serve(listener, policy.ViaHTTP, g.server.dispatch)
}

// Shutdown stops listening and waits for the tunnels and requests in progress.
// When they or ctx end, it calls Close.
func (g *Gate) Shutdown(ctx context.Context) error {
	defer g.Close()
	return g.server.drain(ctx)
}

// Close ends the gate's listeners and connections, but not the proxies. It returns nil.
func (g *Gate) Close() error {
	g.server.close()
	return nil
}

// basicCredentials returns empty strings for anything but valid Basic credentials.
func basicCredentials(header string) (user, password string) {
	scheme, encoded, _ := strings.Cut(header, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return "", ""
	}
	user, password, _ = strings.Cut(string(decoded), ":")
	return user, password
}

// acquireKeepAlive charges a Gate's connection to p, and reports whether it may stay open between requests.
func (c *client) acquireKeepAlive(p *Proxy) bool {
	if c.keepAliveOwner.Load() == p {
		return true
	}
	c.releaseKeepAlive()
	acquired := p.keepAlives.Add(1) <= int64(p.options.MaxConnections)
	c.keepAliveOwner.Store(p)
	if !acquired || c.closed.Load() {
		c.releaseKeepAlive()
	}
	return acquired
}

func (c *client) releaseKeepAlive() {
	if p := c.keepAliveOwner.Swap(nil); p != nil {
		p.keepAlives.Add(-1)
	}
}
