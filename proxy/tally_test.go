package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

type traffic struct{ sent, received int64 }

// An account is the Meter of one tunnel or request, or what the far side saw of one connection.
type account struct {
	t                    testing.TB
	open, sent, received atomic.Int64
	closed               chan struct{}
}

func (a *account) Connections(delta int) {
	if a.open.Add(int64(delta)) == 0 {
		close(a.closed)
	}
}

func (a *account) Transferred(sent, received int64) {
	equal(a.t, "connections while bytes are counted", a.open.Load(), 1)
	a.sent.Add(sent)
	a.received.Add(received)
}

func (a *account) Dialed(time.Duration) { a.t.Error("a connection's Meter heard of a dial") }

func (a *account) soFar() traffic { return traffic{a.sent.Load(), a.received.Load()} }

func (a *account) final() traffic {
	select {
	case <-a.closed:
	case <-time.After(patience):
		a.t.Fatal("the account is still open")
	}
	return a.soFar()
}

type accounts chan *account

func (list accounts) add(t testing.TB) *account {
	a := &account{t: t, closed: make(chan struct{})}
	list <- a
	return a
}

// A meteredWorld gives every event a Meter, but those for other.test, and counts at the far side too.
type meteredWorld struct {
	*world
	near, far accounts
}

func newMeteredWorld(t *testing.T, origin string, adjust ...func(*world, *Options)) meteredWorld {
	m := meteredWorld{near: make(accounts, 1000), far: make(accounts, 1000)}
	tap := tcpOrigin(t, func(conn net.Conn) {
		a := m.far.add(t)
		defer close(a.closed)
		relay.Join(&relay.End{Conn: conn}, &relay.End{Conn: must(net.Dial("tcp", origin))},
			func(n int64) { a.sent.Add(n) }, func(n int64) { a.received.Add(n) })
	})
	m.world = newWorld(t, tap, append(adjust, func(_ *world, o *Options) {
		o.ReportFrom = func(event policy.Event, _ policy.Origin) Meter {
			if event.Host.String() == "other.test" {
				return nil
			}
			return m.near.add(t)
		}
	})...)
	return m
}

// wantSame compares the next account with the next connection at the far side, once both have ended.
func (m meteredWorld) wantSame(what string) {
	m.Helper()
	near := (<-m.near).final()
	equal(m, what, near, (<-m.far).final())
	equal(m, what+" moved bytes both ways", near.sent > 0 && near.received > 0, true)
}

func TestATunnelsBytesAreWhatTheFarSideSaw(t *testing.T) {
	m := newMeteredWorld(t, tcpOrigin(t, echo))
	for name, first := range map[string]string{"TLS": hello("allowed.test", 100), "unknown": "\x00\x01", "HTTP": get("/", "allowed.test")} {
		payload := first + strings.Repeat("x", 3<<20)
		for way, open := range map[string]func() *wire{
			"CONNECT":  func() *wire { return m.connect("allowed.test:7") },
			"captured": func() *wire { return m.capture("198.18.0.1:7") },
			"SOCKS": func() *wire {
				return m.dial().send(socksTo("allowed.test", 7)).expect("\x05\x00\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
			},
		} {
			c := open()
			go func() { c.send(payload).closeWrite() }()
			equal(t, "echoed", len(c.readAll()), len(payload))
			m.wantSame(name + " by " + way)
		}
	}
}

func TestRequestsInATunnelAndUpgradesAreCounted(t *testing.T) {
	m := newMeteredWorld(t, httpOrigin(t, sayHost))
	c := m.connect("allowed.test:80")
	for range 3 {
		c.send(get("/", "allowed.test")).wantStatus(http.StatusOK)
	}
	c.Close()
	m.wantSame("requests on port 80")

	m = newMeteredWorld(t, httpOrigin(t, switching))
	upgrade(m.dial(), "http://allowed.test/", "websocket").closeWrite().readAll()
	m.wantSame("a plain upgrade")
	upgrade(m.connect("allowed.test:80"), "/", "websocket").closeWrite().readAll()
	m.wantSame("an upgrade in a tunnel")
}

func echoBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // The client compares.
	_, _ = w.Write(body)
}

func postTo(target, host string, size int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", target, host, size, strings.Repeat("x", size))
}

func TestAPooledConnectionCountsForTheRequestThatUsesIt(t *testing.T) {
	for scheme, origin := range map[string]string{"http": httpOrigin(t, echoBody), "https": tlsOrigin(t, echoBody)} {
		m := newMeteredWorld(t, origin)
		var (
			far *account
			sum traffic
		)
		for _, size := range []int64{1 << 20, 0, 1000} {
			m.dial().send(postTo(scheme+"://allowed.test/", "x", int(size))).wantStatus(http.StatusOK)
			near := (<-m.near).final()
			if min(near.sent, near.received) <= size || max(near.sent, near.received) > size+size/100+4096 {
				t.Errorf("%s: %+v for a body of %d bytes each way", scheme, near, size)
			}
			if sum = (traffic{sum.sent + near.sent, sum.received + near.received}); far == nil {
				far = <-m.far
			}
			testkit.Eventually(t, "the far side saw the sum", func() bool { return far.soFar() == sum })
		}
		equal(t, "dials", len(recorded(m.world, &m.dials)), 1)
	}
}

func TestRequestsSideBySideKeepTheirOwnBytes(t *testing.T) {
	const clients, requests = 8, 20
	m := newMeteredWorld(t, httpOrigin(t, echoBody))
	var running sync.WaitGroup
	for range clients {
		c := m.dial()
		running.Go(func() {
			for range requests {
				c.send(postTo("http://allowed.test/", "x", 100)).wantStatus(http.StatusOK)
				c.send(postTo("http://other.test/", "x", 5000)).wantStatus(http.StatusOK)
			}
		})
	}
	running.Wait()
	first := (<-m.near).final()
	for range clients*requests - 1 {
		equal(t, "a request's bytes", (<-m.near).final(), first)
	}
}

func TestInterceptedTunnelsKeepTheirOwnBytesOverHTTP2(t *testing.T) {
	m := newMeteredWorld(t, tlsOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "protocol", r.Proto, "HTTP/2.0")
		echoBody(w, r)
	}), intercepting)
	tunnels := []*http.Client{m.client(), m.client()}
	for range 2 {
		for i, c := range tunnels {
			sent := strings.Repeat("x", 100+i<<20)
			equal(t, "bytes echoed", len(bodyOf(must(c.Post("https://allowed.test/", "", strings.NewReader(sent))))), len(sent))
		}
	}
	for _, c := range tunnels {
		near, far := <-m.near, <-m.far
		// Frames for flow control follow the last answer.
		testkit.Eventually(t, "both sides agree", func() bool { return near.soFar() == far.soFar() })
		c.CloseIdleConnections()
		near.final()
		far.final()
	}
}

func TestAMeterIsClosedHoweverItsConnectionEnds(t *testing.T) {
	m := newMeteredWorld(t, tcpOrigin(t, echo))
	m.dial().send(connectTo("missing.test:7")).wantStatus(http.StatusBadGateway)
	equal(t, "a name that does not resolve", (<-m.near).final(), traffic{})
	m.dial().send(connectTo("denied.test:7")).wantStatus(http.StatusForbidden)
	equal(t, "connections of a block", (<-m.near).open.Load(), 0)
	for _, cut := range []func(){func() { m.setRules("inside.test"); m.proxy.Recheck(); m.setRules("allowed.test") }, func() { m.proxy.Close() }} {
		m.connect("allowed.test:7").ping()
		near := <-m.near
		cut()
		equal(t, "a cut tunnel", near.final(), traffic{5, 5})
		for len(m.near) > 0 {
			<-m.near
		}
	}
}
