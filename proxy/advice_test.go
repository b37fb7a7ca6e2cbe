package proxy

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestTheStatusPhraseGivesReasonAndRemedy(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost))
	const want = "egressbox: blocked denied.test:8080: it is not on the allowlist." + allowCommand + "denied.test:8080"
	plain := w.dial()
	for way, c := range map[string]*wire{
		"CONNECT":  w.dial().send(connectTo("denied.test:8080")),
		"plain":    plain.send(get("http://denied.test:8080/", "denied.test:8080")),
		"HTTP/1.0": w.dial().send("GET http://denied.test:8080/ HTTP/1.0\r\n\r\n"),
		"upload":   w.dial().send("PUT http://denied.test:8080/ HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"),
		"captured": w.capture("198.18.0.2:8080").send(get("/", "denied.test:8080")),
	} {
		response, body := c.response()
		equal(t, way, response.Status, "403 Forbidden ("+want+")")
		equal(t, way+"'s body", body, want+"\n")
	}
	response, _ := plain.send(get("http://allowed.test/", "allowed.test")).response()
	equal(t, "the next status on that connection", response.Status, "200 OK")
	response, _ = plain.send(get("http://missing.test/", "missing.test")).response()
	contains(t, response.Status, "502 Bad Gateway (egressbox: cannot reach missing.test:80")
}

func TestAnOriginsPhraseIsNotPassedOn(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 401 Bad token hunter2\r\nContent-Length: 0\r\n\r\n")
	}))
	response, _ := w.dial().send(get("http://allowed.test/", "allowed.test")).response()
	equal(t, "status", response.Status, "401 Unauthorized")
}

func TestAPhraseStaysText(t *testing.T) {
	wire := string(notInterceptable(policy.Target{}, "a\r\nSet-Cookie: b\x1b[2J\u202e"+strings.Repeat("c", 5000)).bytes())
	head, _, _ := strings.Cut(wire, "\r\n\r\n")
	line, headers, _ := strings.Cut(head, "\r\n")
	contains(t, line, "a??Set-Cookie: b?[2J?c")
	if len(line) > 1024 || strings.Contains(headers, "Cookie") {
		t.Errorf("%q", head)
	}
}

func TestABlockedCapturedClientIsToldInItsProtocol(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	err := tls.Client(w.capture("198.18.0.2:443"), &tls.Config{ServerName: "denied.test"}).Handshake()
	if err == nil || !strings.Contains(err.Error(), "access denied") {
		t.Errorf("TLS: %v", err)
	}
	contains(t, w.capture("198.18.0.2:22").send("SSH-2.0-test\r\n").readAll(), "egressbox allow denied.test:22")
	equal(t, "the answer to another protocol", w.capture("198.18.0.2:7").send("ping\n").readAll(), "")
	equal(t, "the answer to silence", w.capture("198.18.0.2:3306").readAll(), "")
	equal(t, "dials", len(recorded(w, &w.dials)), 0)

	w = newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) {
		o.NameOf = func(netip.Addr) (policy.Host, bool) { return must(policy.ParseHost("missing.test")), true }
	})
	equal(t, "the answer for a server that is not up", w.capture("198.18.0.1:8080").send(get("/", "missing.test")).readAll(), "")
	w.capture("198.18.0.1:80").send(get("/", "missing.test")).wantStatus(http.StatusBadGateway)
}

func TestARemedyIsGivenOnlyWhereItWorks(t *testing.T) {
	named := must(policy.ParseTarget("a.test:443", 0))
	at := func(addr string, own bool) string {
		return explainAddress(named, policy.Address{IP: netip.MustParseAddr(addr), Own: own})
	}
	literal := func(text string) string {
		return explain(must(policy.ParseTarget(text, 0)), policy.Block(policy.ReasonPrivateAddress))
	}
	for _, each := range []struct{ got, want, without string }{
		{explain(named, policy.Block(policy.ReasonDeclined)), "egressbox allow a.test", ":443"},
		{explain(named, policy.Verdict{Reason: policy.ReasonNotListed, Source: "/secret"}), "strictAllowlist", "egressbox allow"},
		{explain(named, policy.Verdict{Reason: policy.ReasonDenylist, Rule: "*.test", Source: "/secret"}), "deny rule *.test", "egressbox allow"},
		{explain(named, policy.Block(policy.ReasonDenylist)), "no sandbox may", "deny rule"},
		{explain(named, policy.Block(policy.ReasonNetworkOff)), "--network filtered", "egressbox allow"},
		{at("10.1.2.3", false), "add a.test to network.allowPrivate", "10.1"},
		{at("10.1.2.3", true), "log --blocked", "allowPrivate"},
		{at("127.0.0.1", false), "egressbox allow localhost:443", "allowPrivate"},
		{at("169.254.0.9", false), "cloud credentials", "allowPrivate"},
		{at("0.0.0.0", false), "no rule can", "allowPrivate"},
		{literal("[fd00::1]:22"), "egressbox allow '[fd00::1]:22'", "allowPrivate"},
		{literal("224.0.0.1:22"), "no rule can", "egressbox allow"},
	} {
		if !strings.Contains(each.got, each.want) || strings.Contains(each.got, each.without) || strings.Contains(each.got, "/secret") {
			t.Errorf("%q: want %q and no %q", each.got, each.want, each.without)
		}
	}
}
