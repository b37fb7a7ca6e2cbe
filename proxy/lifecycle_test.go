package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

var once = policy.Verdict{Decision: policy.Allowed, Reason: policy.ReasonApproved}

func approving(approve func(context.Context) policy.Verdict) func(*world, *Options) {
	return func(w *world, _ *Options) { w.approve = approve }
}

func TestRecheckTunnels(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), approving(func(context.Context) policy.Verdict { return once }))
	w.setRules("a.test", "b.test", "c.test")
	a, b, approved, denied := w.connect("a.test:7"), w.connect("b.test:7"), w.connect("once.test:7"), w.connect("twice.test:7")
	first := hello("a.test", 16000)
	aliased := w.connect("c.test:7").send(first).expect(first)
	w.setRules("b.test", "c.test", "!twice.test")
	w.proxy.Recheck()
	for _, c := range []*wire{a, denied, aliased} {
		if _, err := io.ReadAll(c); err == nil || os.IsTimeout(err) {
			t.Error("a revoked tunnel was not reset:", err)
		}
	}
	b.ping()
	approved.ping()
	w.setRules("b.test", "!203.0.113.0/24")
	w.proxy.Recheck()
	equal(t, "after the address is denied", b.readAll()+approved.readAll(), "")
}

func TestRecheckHTTP(t *testing.T) {
	w := newWorld(t, httpOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			switching(w, r)
		} else if r.URL.Path == "/endless" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	endless := must(w.client().Get("http://allowed.test/endless"))
	defer endless.Body.Close()
	upgraded := upgrade(w.dial(), "http://allowed.test/", "websocket")
	c := w.dial()
	c.send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK)
	w.proxy.Recheck()
	upgraded.ping()
	w.setRules()
	w.proxy.Recheck()
	if _, err := io.ReadAll(endless.Body); err == nil || os.IsTimeout(err) {
		t.Error("a revoked response was not cut:", err)
	}
	upgraded.readAll()
	testkit.Eventually(t, "the pool is empty", func() bool { return len(w.proxy.flows.all()) == 0 })
}

func TestRuleRevokedDuringADecision(t *testing.T) {
	var w *world
	w = newWorld(t, tcpOrigin(t, echo), approving(func(context.Context) policy.Verdict {
		w.setRules("!late.test")
		w.proxy.Recheck()
		return once
	}))
	w.dial().send(connectTo("late.test:7")).wantStatus(http.StatusForbidden)
	w.wantEvents("connect late.test:7 denylist")
}

func TestHangingUpWithdrawsTheQuestion(t *testing.T) {
	steps := make(chan struct{})
	w := newWorld(t, tcpOrigin(t, echo), approving(func(ctx context.Context) policy.Verdict {
		steps <- struct{}{}
		<-ctx.Done()
		steps <- struct{}{}
		return policy.Block(policy.ReasonNotListed)
	}))
	for _, start := range []func() *wire{
		func() *wire { return w.dial().send(connectTo("ask.test:7")) },
		func() *wire { return w.dial().send(get("http://ask.test/", "x")) },
		func() *wire { return w.dial().send(socksTo("ask.test", 7)) },
		func() *wire { return w.capture("198.18.0.2:443").send(hello("denied.test", 16000)) },
	} {
		c := start()
		<-steps
		c.Close()
		<-steps
	}
}

func TestDeadlineSparesQuestionsAndIdleTunnels(t *testing.T) {
	answer := make(chan policy.Verdict)
	w := newWorld(t, tcpOrigin(t, echo), approving(func(ctx context.Context) policy.Verdict {
		select {
		case verdict := <-answer:
			return verdict
		case <-ctx.Done():
			return policy.Verdict{}
		}
	}))
	w.proxy.server.handshakeTimeout = 300 * time.Millisecond
	w.address = serveOn(t, w.proxy.Serve, listen(t))
	idle, waiting := w.connect("allowed.test:7"), w.dial().send(connectTo("ask.test:7")+"early\n").closeWrite()
	for _, stalled := range []*wire{
		w.dial().send("CONN"), w.dial().send("\x05"), w.connect("allowed.test:7").send(hello("allowed.test", 16000)[:99]),
	} {
		stalled.readAll()
	}
	w.wantReason(policy.ReasonLimit)
	answer <- once
	equal(t, "after the answer", waiting.readAll(), established+"early\n")
	idle.ping()
}

func TestLimits(t *testing.T) {
	t.Run("connections", func(t *testing.T) {
		w := newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) { o.MaxConnections = 2 })
		first, second := w.connect("allowed.test:7"), w.connect("allowed.test:7")
		equal(t, "one too many", w.capture("198.18.0.1:7").readAll(), "")
		w.wantReason(policy.ReasonLimit)
		first.ping()
		second.Close()
		testkit.Eventually(t, "a place is free", func() bool { return w.capture("198.18.0.1:7").send("x").closeWrite().readAll() == "x" })
	})
	t.Run("handshakes", func(t *testing.T) {
		w := newWorld(t, tcpOrigin(t, echo))
		w.proxy.server.mu.Lock()
		w.proxy.server.maxHandshakes = 2
		w.proxy.server.mu.Unlock()
		slowest := w.dial().send("\x05\x01\x00").expect("\x05\x00")
		slow := w.dial().send("\x05\x01\x00").expect("\x05\x00")
		w.connect("allowed.test:7").ping()
		equal(t, "the slowest", slowest.readAll(), "")
		w.wantReason(policy.ReasonLimit)
		slow.send(socksTo("allowed.test", 7)[3:]).expect(string(socksReply(socksSucceeded))).ping()
	})
	t.Run("heads", func(t *testing.T) {
		w := newWorld(t, httpOrigin(t, sayHost))
		sized := func(n int) string { return get("http://allowed.test/", "x", "A: "+strings.Repeat("a", n)) }
		c := w.dial()
		c.send(sized(60000)).wantStatus(http.StatusOK)
		w.dial().send(sized(80000)).wantStatus(http.StatusRequestHeaderFieldsTooLarge)
		c.send(sized(80000)).wantStatus(http.StatusRequestHeaderFieldsTooLarge)
		w.wantEvents("http allowed.test:80 allowlist", "http  limit", "http  limit")
	})
	for descriptors, want := range map[uint64]int{1024: 384, 20000: 9488, 1 << 63: maxConnections} {
		equal(t, "connections", connectionsFor(descriptors), want)
	}
}

type starvedListener struct {
	net.Listener
	failures int
}

func (l *starvedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

func TestFaultsDoNotStopTheProxy(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), approving(func(context.Context) policy.Verdict { panic("on\npurpose") }))
	w.address = serveOn(t, w.proxy.Serve, &starvedListener{listen(t), 3})
	equal(t, "after a panic", w.dial().send(connectTo("ask.test:7")).readAll()+w.dial().send(get("http://ask.test/", "x")).readAll(), "")
	w.connect("allowed.test:7").ping()
	notices := recorded(w, &w.notices)
	equal(t, "notices", len(notices), 2)
	contains(t, fmt.Sprint(notices), `on\npurpose`)
}

func TestShutdownDrainsAndCloseCuts(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	c, keptAlive := w.connect("allowed.test:7"), w.dial()
	keptAlive.send(get("http://denied.test/", "x")).wantStatus(http.StatusForbidden)
	done := make(chan error)
	go func() { done <- w.proxy.Shutdown(t.Context()) }()
	keptAlive.readAll()
	c.ping().Close()
	equal(t, "Shutdown", <-done, nil)
	equal(t, "Serve after Shutdown", w.proxy.Serve(listen(t)), nil)

	w = newWorld(t, tcpOrigin(t, echo))
	c = w.connect("allowed.test:7")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "out of time", errors.Is(w.proxy.Shutdown(ctx), context.Canceled), true)
	c.readAll()
}

func TestRecheckClosesAllBeforeItReports(t *testing.T) {
	reading := make(chan struct{})
	w := newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) {
		o.Report = func(event policy.Event) {
			if !event.Allows() {
				<-reading
			}
		}
	})
	defer close(reading)
	a, b := w.connect("allowed.test:7"), w.connect("allowed.test:7")
	w.setRules("other.test")
	go w.proxy.Recheck()
	equal(t, "after the rule went", a.readAll()+b.readAll(), "")
	w.connect("other.test:7").ping()
}
