package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

// A stall is an approver and a resolver that never answer.
type stall struct {
	Resolver
	reached chan struct{}
}

func (s stall) approve(ctx context.Context) policy.Verdict {
	s.reached <- struct{}{}
	<-ctx.Done()
	return policy.Verdict{}
}

func (s stall) LookupNetIP(ctx context.Context, network, name string) ([]netip.Addr, error) {
	if name == "missing.test." {
		s.approve(ctx)
	}
	return s.Resolver.LookupNetIP(ctx, network, name)
}

// Both ends stay open and silent, so that only Close can end what lies between them.
func TestCloseLeavesNothing(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	const upload = "POST http://ask.test/ HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n"
	for _, closing := range []string{"proxy", "proxy behind a gate", "gate"} {
		t.Run(closing, func(t *testing.T) {
			origin, stalled := listen(t), stall{reached: make(chan struct{})}
			w := newWorld(t, origin.Addr().String(), func(w *world, o *Options) {
				stalled.Resolver = w
				w.approve, o.Resolver = stalled.approve, stalled
			})
			gate := NewGate(func(string, string) *Proxy { return w.proxy }, nil)
			defer gate.Close()
			if closing != "proxy" {
				w.address = serveOn(t, gate.Serve, listen(t))
			}
			check, held := testkit.NoLeaks(t), -1 // Closing takes a listener with it.
			dial := func(request string) *wire { held++; return w.dial().send(request) }
			accept := func() *wire { held++; return newWire(t, must(origin.Accept())) }
			answer := func(response string) *wire {
				server := accept()
				must(http.ReadRequest(server.reader))
				return server.send(response)
			}

			bulk := strings.Repeat("\x00", 1<<20)
			tunnel := dial(connectTo("allowed.test:7")).expect(established)
			go accept().send(bulk)
			tunnel.expect(bulk).closeWrite()
			upgraded := dial(get("http://allowed.test/", "x", "Connection: Upgrade", "Upgrade: tcp"))
			server := answer(switched)
			upgraded.expect(switched).closeWrite()
			server.readAll()
			dial(get("http://allowed.test:81/", "x"))
			answer("")
			inTunnel := dial(connectTo("allowed.test:80") + get("/", "allowed.test")).expect(established)
			answer(ok)
			inTunnel.wantStatus(http.StatusOK)
			for _, request := range []string{connectTo("ask.test:7"), upload} {
				dial(request)
				<-stalled.reached
			}
			if closing == "gate" {
				gate.Close()
			} else {
				// What outlives a client is the proxy's.
				pooled := dial(get("http://allowed.test:82/", "x"))
				answer(ok)
				pooled.wantStatus(http.StatusOK)
				dial(get("https://allowed.test/", "x"))
				accept().expect("\x16")
				dial(connectTo("missing.test:7"))
				<-stalled.reached
				w.proxy.Close()
			}
			if closing == "proxy behind a gate" {
				gate.Close()
				held--
			}
			check(held)
		})
	}
}

func TestCloseEndsHTTP2OnBothSides(t *testing.T) {
	w := newWorld(t, tlsOrigin(t, mirror), intercepting)
	check := testkit.NoLeaks(t)
	body, feed := io.Pipe()
	go fmt.Fprint(feed, "x")
	response := must(w.client().Post("https://allowed.test/", "", body))
	defer response.Body.Close()
	equal(t, "protocol", response.Proto, "HTTP/2.0")
	w.proxy.Close()
	feed.Close()
	check(-1)
}
