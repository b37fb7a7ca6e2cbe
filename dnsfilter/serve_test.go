package dnsfilter

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

func (r *rig) serveOnLoopback() string {
	udp, tcp := listen(r.t)
	results := make(chan error, 2)
	go func() { results <- r.ServeUDP(udp) }()
	go func() { results <- r.ServeTCP(tcp) }()
	r.t.Cleanup(func() { check(r.t, errors.Join(r.Close(), <-results, <-results)) })
	return tcp.Addr().String()
}

func dial(t *testing.T, network, address string) *dns.Conn {
	t.Helper()
	conn, err := dns.Dial(network, address)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(idleTimeout/2)))
	return conn
}

func roundTrip(t *testing.T, conn *dns.Conn, name, want string) {
	t.Helper()
	check(t, conn.WriteMsg(question(name, dns.TypeA)))
	reply, err := conn.ReadMsg()
	check(t, err)
	wantReply(t, reply, want)
}

func wantClosed(t *testing.T, conn *dns.Conn) {
	t.Helper()
	if rest, err := io.ReadAll(conn.Conn); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the connection is still open: %q, %v", rest, err)
	}
}

func TestReportFromGetsTheSocketInPlaceOfReport(t *testing.T) {
	origins := make(chan policy.Origin, 1)
	r := newRig(t, Options{ReportFrom: func(_ policy.Event, from policy.Origin) { origins <- from }})
	address := r.serveOnLoopback()
	for _, network := range []string{"udp", "tcp"} {
		conn := dial(t, network, address)
		want := policy.Origin{Client: netip.MustParseAddrPort(conn.LocalAddr().String()), Server: netip.MustParseAddrPort(address), Datagram: network == "udp"}
		for name, reply := range map[string]string{"a.bad.test": "NXDOMAIN Blocked", "missing.good.test": "NXDOMAIN"} {
			roundTrip(t, conn, name, reply)
			if len(origins) == 0 {
				t.Fatalf("%s was answered before it was reported", name)
			}
			if got := <-origins; got != want {
				t.Errorf("%s came from %+v, want %+v", name, got, want)
			}
		}
	}
	if events, _ := r.take(); len(events) != 0 {
		t.Errorf("Report got %+v", events)
	}
}

func TestBadBytesEndOnlyTheirConnection(t *testing.T) {
	address := newRig(t, Options{}).serveOnLoopback()
	udp, tcp := dial(t, "udp", address), dial(t, "tcp", address)
	for _, junk := range []string{"\x00\x00", "\x00\x03abc", "GET / HTTP/1.1\r\n"} {
		conn := dial(t, "tcp", address)
		_, err := io.WriteString(conn.Conn, junk)
		check(t, err)
		wantClosed(t, conn)
	}
	_, err := udp.Write([]byte("short"))
	check(t, err)
	_, err = udp.Write([]byte{0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}) // promises a question
	check(t, err)
	reply, err := udp.ReadMsg()
	check(t, err)
	wantReply(t, reply, "FORMERR")
	for _, conn := range []*dns.Conn{udp, tcp} {
		roundTrip(t, conn, "a.good.test", "NOERROR 198.18.0.2")
		roundTrip(t, conn, "a.bad.test", "NXDOMAIN Blocked")
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	r := newRig(t, Options{})
	address := r.serveOnLoopback()
	var open *dns.Conn
	for range maxConnections {
		open = dial(t, "tcp", address)
		roundTrip(t, open, "localhost", "NOERROR 127.0.0.1")
	}
	wantClosed(t, dial(t, "tcp", address))
	if events, _ := r.take(); len(events) != 1 || events[0].Verdict != policy.Block(policy.ReasonLimit) {
		t.Errorf("events %+v", events)
	}
	roundTrip(t, open, "a.good.test", "NOERROR 198.18.0.2")
}

func TestAStalledLookUpHoldsUpNeitherOthersNorClose(t *testing.T) {
	r := newRig(t, Options{})
	address := r.serveOnLoopback()
	udp, idle := dial(t, "udp", address), dial(t, "tcp", address)
	roundTrip(t, idle, "localhost", "NOERROR 127.0.0.1")
	check(t, udp.WriteMsg(question("slow.good.test", dns.TypeA)))
	roundTrip(t, udp, "a.good.test", "NOERROR 198.18.0.2")
	check(t, r.Close())
	wantClosed(t, idle)
	if events, _ := r.take(); len(events) != 2 {
		t.Errorf("events %+v, want the abandoned look-up's too", events)
	}
}

func TestServeEndsWithItsSocket(t *testing.T) {
	r := newRig(t, Options{})
	udp, tcp := listen(t)
	udp.Close()
	if err := r.ServeUDP(udp); !errors.Is(err, net.ErrClosed) {
		t.Errorf("on a closed socket: %v", err)
	}
	check(t, errors.Join(r.Close(), r.ServeTCP(tcp)))
	if _, err := tcp.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a closed filter left its listener open: %v", err)
	}
}

// A faultyDecider panics for fault.test.
type faultyDecider struct{ *policy.Rules }

func (d faultyDecider) Check(target policy.Target) policy.Verdict {
	if target.Host.String() == "fault.test" {
		panic("on purpose")
	}
	return d.Rules.Check(target)
}

func TestAPanicCostsOneQuery(t *testing.T) {
	notices := make(chan string, 10)
	r := newRig(t, Options{
		Decider: faultyDecider{policy.Compile(policy.Settings{Allow: rules(t, "*.good.test")})},
		Notify:  func(line string) { notices <- line },
	})
	address := r.serveOnLoopback()
	for _, name := range []string{"fault.test", "fault.good.test"} {
		udp, tcp := dial(t, "udp", address), dial(t, "tcp", address)
		check(t, errors.Join(udp.WriteMsg(question(name, dns.TypeA)), tcp.WriteMsg(question(name, dns.TypeA))))
		if _, err := tcp.ReadMsg(); err == nil || os.IsTimeout(err) {
			t.Error("the connection should end, got", err)
		}
		roundTrip(t, udp, "a.good.test", "NOERROR 198.18.0.2")
	}
	r.Close()
	close(notices)
	if got, want := <-notices, "the DNS filter dropped a query after an internal error: on purpose"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for line := range notices {
		t.Errorf("one fault, and a second notice: %q", line)
	}
}

type starvedListener struct {
	net.Listener
	failures int
}

func (l *starvedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestAFailedAcceptIsReportedOnce(t *testing.T) {
	var notices []string
	r := newRig(t, Options{Notify: func(line string) { notices = append(notices, line) }})
	udp, tcp := listen(t)
	udp.Close()
	done := make(chan error)
	go func() { done <- r.ServeTCP(&starvedListener{tcp, 3}) }()
	roundTrip(t, dial(t, "tcp", tcp.Addr().String()), "a.good.test", "NOERROR 198.18.0.2")
	check(t, errors.Join(r.Close(), <-done))
	if want := []string{"the DNS filter cannot take queries for now: " + syscall.EMFILE.Error()}; !slices.Equal(notices, want) {
		t.Errorf("got %q, want %q", notices, want)
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	silent, unused := listen(t)
	defer silent.Close()
	unused.Close()
	noLeaks := testkit.NoLeaks(t)
	r := newRig(t, Options{Nameservers: []netip.AddrPort{netip.MustParseAddrPort(silent.LocalAddr().String())}})
	address := r.serveOnLoopback()
	idle, waiting, udp := dial(t, "tcp", address), dial(t, "tcp", address), dial(t, "udp", address)
	roundTrip(t, idle, "a.good.test", "NOERROR 198.18.0.2")
	check(t, errors.Join(udp.WriteMsg(question("slow.good.test", dns.TypeA)), waiting.WriteMsg(question("a.good.test", dns.TypeTXT))))
	_, _, err := silent.ReadFrom(make([]byte, maxQuerySize))
	check(t, err)
	roundTrip(t, udp, "a.good.test", "NOERROR 198.18.0.2")
	check(t, r.Close())
	noLeaks(3)
}
