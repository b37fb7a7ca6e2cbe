//go:build soak && linux

package soak

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestOriginsThatStallOrDie(t *testing.T) {
	b := startBox(t, newUser(t), boxOptions{})
	const stalls, dies, absent = 8001, 8002, 8003
	b.origin.TCP(stalls, func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	b.origin.TCP(dies, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	b.want(order{Verb: get, Target: b.origin.Address(stalls), Count: 1_000, Parallel: 500, GiveUp: time.Second}, "gave up")
	b.want(order{Verb: connect, Target: b.origin.Address(stalls), Count: 1_000}, "200")
	b.want(order{Verb: get, Target: b.origin.Address(dies), Count: 1_000, GiveUp: quick}, "502")
	b.want(order{Verb: connect, Target: b.origin.Address(absent), Count: 1_000, GiveUp: quick}, "502")
	b.finish()
}

// useResolver makes host the name server of all that starts during the test.
func useResolver(t *testing.T, host *testnet.Host) {
	t.Helper()
	const path = "/etc/resolv.conf"
	before, err := os.ReadFile(path)
	must(t, err)
	t.Cleanup(func() { must(t, os.WriteFile(path, before, 0o644)) })
	must(t, os.WriteFile(path, fmt.Appendf(nil, "nameserver %s\noptions timeout:8 attempts:1\n", host.IPv4), 0o644))
}

func TestResolverThatStalls(t *testing.T) {
	useResolver(t, testnet.NewHost(t).UDP(53, func([]byte) []byte { return nil }))
	b := startBox(t, newUser(t), boxOptions{})
	for _, c := range []struct {
		order
		limit   int
		refusal string
	}{
		{order{Verb: lookUp, Target: "n#." + b.origin.Name, Count: 300}, 256, "REFUSED"},
		{order{Verb: connect, Target: "n#." + b.origin.Name + ":443", Count: 1_200}, 1_024, "503"},
	} {
		before := int(b.sum(limitBlocks))
		c.Parallel, c.GiveUp = c.Count, quick
		if waited := b.want(c.order, c.refusal, "gave up")["gave up"]; waited != c.limit {
			t.Errorf("%s: %d waited for the resolver, want %d", c.Verb, waited, c.limit)
		}
		b.wantExactly(limitBlocks, before+c.Count-c.limit)
		b.wantTunnelAlive()
	}
	b.finish()
}

func TestResolverThatIsDead(t *testing.T) {
	useResolver(t, testnet.NewHost(t))
	b := startBox(t, newUser(t), boxOptions{})
	b.want(order{Verb: lookUp, Target: "n#." + b.origin.Name, Count: 16}, "SERVFAIL")
	b.want(order{Verb: connect, Target: "n#." + b.origin.Name + ":443", Count: 16}, "502", "504")
	b.finish()
}

func TestWebhookThatStallsAndDies(t *testing.T) {
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer webhook.Close()
	u := newUser(t)
	u.WriteSettings(`{"approvals": {"timeout": "6s"}}`)
	b := startBox(t, u, boxOptions{flags: []string{"--webhook", webhook.URL}})
	const count, limit = 500, 32
	flood := order{Verb: connect, Target: "n#." + b.stranger.Name + ":443", Count: count, Parallel: count, GiveUp: quick}
	if outcomes := b.want(flood, "403", "gave up"); outcomes["gave up"] != limit {
		t.Errorf("%d connections waited, want %d", outcomes["gave up"], limit)
	}
	b.wantExactly(limitBlocks, count-limit)
	b.wantExactly("egressbox_approvals_pending", 0)
	webhook.Close()
	b.want(flood, "403")
	b.finish()
}

func TestServeThatStallsAndDies(t *testing.T) {
	u := newUser(t)
	u.WriteSettings(`{"approvals": {"timeout": "2s"}}`)
	process, serve := startServe(t, u)
	serve.watch(u)
	b := startBox(t, u, boxOptions{})
	serve.wantExactly("egressbox_sandboxes_active", 1)
	carryOn := func() {
		t.Helper()
		b.want(order{Verb: lookUp, Target: "n#." + b.stranger.Name, Count: 20_000, GiveUp: quick}, "NXDOMAIN", "NOERROR")
		b.want(order{Verb: connect, Target: "n#." + b.stranger.Name + ":443", Count: 200, GiveUp: quick}, "403")
		b.want(order{Verb: get, Target: b.origin.Name, Count: 200, Parallel: 1, GiveUp: quick}, "200")
		b.wantTunnelAlive()
		u.WithTimeout(quick).Run("run", "--", "true").WantStatus(0)
	}
	must(t, process.Signal(syscall.SIGSTOP))
	// Until the stall shows, the page counts as open, and undecided names have a limit of their own.
	testkit.Eventually(t, "the run to notice the stall", func() bool {
		return b.want(order{Verb: lookUp, Target: "first." + b.stranger.Name, GiveUp: quick}, "NXDOMAIN", "NOERROR")["NXDOMAIN"] > 0
	})
	carryOn()
	must(t, process.Signal(syscall.SIGCONT))
	serve.wantAtLeast("egressbox_events_dropped_total", 1)
	must(t, process.Kill())
	process.Wait()
	carryOn()
	_, serve = startServe(t, u)
	serve.wantExactly("egressbox_sandboxes_active", 1)
	b.finish()
	serve.wantExactly("egressbox_sandboxes_active", 0)
}
