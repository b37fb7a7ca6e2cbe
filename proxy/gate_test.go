package proxy

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

func basic(credentials string) string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestGate(t *testing.T) {
	origin := httpOrigin(t, sayHost)
	ci, dev := newWorld(t, origin), newWorld(t, origin)
	dev.setRules("dev.test")
	var clients sync.Map
	clients.Store("ci p:w", ci.proxy)
	clients.Store("dev pw", dev.proxy)
	gate := NewGate(func(user, password string) *Proxy {
		found, _ := clients.Load(user + " " + password)
		p, _ := found.(*Proxy)
		return p
	}, nil)
	defer gate.Close()
	address := serveOn(t, gate.Serve, listen(t))

	c := dialWire(t, address)
	c.send(get("http://allowed.test/", "x", basic("ci:p:w"))).wantStatus(http.StatusOK)
	c.send(get("http://allowed.test/", "x", basic("dev:pw"))).wantStatus(http.StatusForbidden)
	for _, headers := range [][]string{{basic("ci:wrong")}, nil} {
		stranger := dialWire(t, address)
		stranger.send(get("http://allowed.test/", "x", basic("dev:pw"))).wantStatus(http.StatusForbidden)
		stranger.send(get("http://allowed.test/", "x", headers...)).wantStatus(http.StatusProxyAuthRequired)
		equal(t, "after 407", stranger.readAll(), "")
	}
	response, _ := dialWire(t, address).send(connectTo("allowed.test:80")).response()
	contains(t, response.Header.Get("Proxy-Authenticate"), "Basic")
	dialWire(t, address).send(socksTo("allowed.test", 80)).expect("\x05\xff")
	dialWire(t, address).send("\x05\x02\x00\x02\x01\x02ci\x01x").expect("\x05\x02\x01\x01")
	equal(t, "SOCKS", bodyOf(must(clientVia(t, "socks5://dev:pw@"+address).Get("http://dev.test/"))), "hello dev.test")
	ci.wantEvents("http allowed.test:80 allowlist")

	tunnel := dialWire(t, address).send("CONNECT allowed.test:81 HTTP/1.1\r\n" + basic("ci:p:w") + "\r\n\r\n").expect(established)
	clients.Store("ci p:w", dev.proxy)
	c.send(get("http://allowed.test/", "x", basic("ci:p:w"))).wantStatus(http.StatusForbidden)
	done := make(chan error)
	go func() { done <- ci.proxy.Shutdown(t.Context()) }()
	go func() { done <- gate.Shutdown(t.Context()) }()
	c.readAll()
	tunnel.send(get("/", "allowed.test", "Connection: close")).wantStatus(http.StatusOK)
	tunnel.Close()
	for range 2 {
		equal(t, "Shutdown", <-done, nil)
	}
}

func TestGateKeepsOnlyAClientsShareOfIdleConnections(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost), func(_ *world, o *Options) { o.MaxConnections = 1 })
	gate := NewGate(func(string, string) *Proxy { return w.proxy }, nil)
	defer gate.Close()
	address := serveOn(t, gate.Serve, listen(t))
	isKept := func(c *wire) bool {
		testkit.Eventually(t, "no request is in flight", w.proxy.flows.isIdle)
		response, _ := c.send(get("http://allowed.test/", "x")).response()
		return !response.Close
	}
	first := dialWire(t, address)
	equal(t, "the first", isKept(first), true)
	equal(t, "one too many", isKept(dialWire(t, address)), false)
	equal(t, "the first again", isKept(first), true)
	first.Close()
	testkit.Eventually(t, "its slot is free", func() bool { return isKept(dialWire(t, address)) })
}

func TestGateReportsFaults(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost), approving(func(context.Context) policy.Verdict { panic("in the approver") }))
	gate := NewGate(func(user, _ string) *Proxy {
		if user == "odd" {
			panic("in\nchoose")
		}
		return w.proxy
	}, nil)
	defer gate.Close()
	var notices []string
	gate.SetNotify(func(line string) { record(w, &notices, line) })
	address := serveOn(t, gate.Serve, &starvedListener{listen(t), 3})
	for _, request := range []string{connectTo("ask.test:7"), get("http://ask.test/", "x"), socksTo("ask.test", 7)} {
		dialWire(t, address).send(request).readAll()
	}
	known := dialWire(t, address)
	known.send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK)
	known.send(get("http://allowed.test/", "x", basic("odd:x"))).readAll()

	const dropped = "the proxy dropped a connection after an internal error: "
	equal(t, "the client's", strings.Join(recorded(w, &w.notices), "; "), dropped+"in the approver")
	equal(t, "the gate's", strings.Join(recorded(w, &notices), "; "),
		"the proxy cannot accept connections for now: accept: accept: "+syscall.EMFILE.Error()+"; "+dropped+`in\nchoose`)
}
