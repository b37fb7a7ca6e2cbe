package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

// isWaiting reports whether c has neither bytes nor an end to read.
func (c *wire) isWaiting() bool {
	_ = c.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	_, err := c.reader.Peek(1)
	_ = c.SetReadDeadline(time.Now().Add(patience))
	return os.IsTimeout(err)
}

func TestEachEventNamesASocketThatStillWaits(t *testing.T) {
	type reported struct {
		reason policy.Reason
		from   policy.Origin
	}
	reports, resume := make(chan reported), make(chan struct{})
	pausing := func(_ *world, o *Options) {
		o.ReportFrom = func(event policy.Event, from policy.Origin) Meter {
			reports <- reported{event.Reason, from}
			<-resume
			return nil
		}
	}
	wantAt := func(c *wire, server string, reason policy.Reason) *wire {
		t.Helper()
		equal(t, "report", <-reports, reported{reason, policy.Origin{Client: relay.AddrPort(c.LocalAddr()), Server: netip.MustParseAddrPort(server)}})
		equal(t, "waiting during "+string(reason), c.isWaiting(), true)
		resume <- struct{}{}
		return c
	}
	want := func(c *wire, reason policy.Reason) *wire {
		t.Helper()
		return wantAt(c, c.RemoteAddr().String(), reason)
	}
	remoteEnded := make(chan struct{}, 8)
	w := newWorld(t, tcpOrigin(t, func(conn net.Conn) {
		echo(conn)
		remoteEnded <- struct{}{}
	}), pausing)

	revoked := want(w.dial().send(connectTo("allowed.test:7")), policy.ReasonAllowlist).expect(established).ping()
	w.setRules("other.test")
	go w.proxy.Recheck()
	<-remoteEnded // The traffic is cut without waiting for the report.
	_, err := want(revoked, policy.ReasonNotListed).Read(make([]byte, 1))
	equal(t, "a reset after the report", err != nil && !errors.Is(err, io.EOF) && !os.IsTimeout(err), true)

	want(w.dial().send(connectTo("denied.test:7")), policy.ReasonNotListed).wantStatus(http.StatusForbidden)
	want(w.dial().send(connectTo("a..b:7")), policy.ReasonInvalidHost)
	want(w.dial().send(socksTo("denied.test", 7)).expect("\x05\x00"), policy.ReasonNotListed)
	want(w.dial().send(get("http://denied.test/", "x")), policy.ReasonNotListed).wantStatus(http.StatusForbidden)
	want(w.dial().send(get("/", strings.Repeat("x", maxHeadSize))), policy.ReasonLimit)
	captured := wantAt(w.capture("198.18.0.2:443"), "198.18.0.2:443", policy.ReasonNotListed)
	equal(t, "captured", captured.readAll(), "")
	fronted := want(w.dial().send(connectTo("other.test:443")), policy.ReasonAllowlist).expect(established)
	want(fronted.send(hello("denied.test", 16000)), policy.ReasonNameMismatch)

	gate := NewGate(func(string, string) *Proxy { return w.proxy }, nil)
	defer gate.Close()
	want(dialWire(t, serveOn(t, gate.Serve, listen(t))).send(connectTo("denied.test:7")), policy.ReasonNotListed)
	equal(t, "events for Report", len(recorded(w, &w.events)), 0)
}
