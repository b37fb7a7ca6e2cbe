package proxy

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

func TestEveryWayInTakesTheSameDecision(t *testing.T) {
	for _, test := range []struct {
		host   string
		reason policy.Reason
	}{
		{"allowed.test", policy.ReasonAllowlist},
		{"ALLOWED.Test.", policy.ReasonAllowlist},
		{"198.18.0.1", policy.ReasonAllowlist},
		{"[::ffff:198.18.0.1]", policy.ReasonAllowlist},
		{"198.18.0.2", policy.ReasonNotListed},
		{"198.19.0.3", policy.ReasonInvalidHost},
		{"denied.test", policy.ReasonNotListed},
		{"allowed.test.denied.test", policy.ReasonNotListed},
		{"203.0.113.9", policy.ReasonNotListed},
		{"[2001:db8::1]", policy.ReasonNotListed},
		{"localhost", policy.ReasonNotListed},
		{"inside.test", policy.ReasonPrivateAddress},
		{"127.1", policy.ReasonInvalidHost},
		{"allowed..test", policy.ReasonInvalidHost},
		{"ällowed.test", policy.ReasonInvalidHost},
	} {
		t.Run(test.host, func(t *testing.T) {
			w := newWorld(t, httpOrigin(t, sayHost))
			status, code, dials := "403", byte(socksNotAllowed), 0
			if test.reason == policy.ReasonAllowlist {
				status, code, dials = "200", socksSucceeded, 3
			}
			w.dial().send(get("http://"+test.host+":81/", "x")).expect("HTTP/1.1 " + status)
			w.dial().send(connectTo(test.host + ":81")).expect("HTTP/1.1 " + status)
			w.dial().send(socksTo(test.host, 81)).expect("\x05\x00" + string(socksReply(code)))
			events := recorded(w, &w.events)
			equal(t, "events", len(events), 3)
			for i, event := range events {
				equal(t, "way in", event.Via, []policy.Via{policy.ViaHTTP, policy.ViaConnect, policy.ViaSOCKS}[i])
				equal(t, "reason", event.Reason, test.reason)
			}
			equal(t, "dials", strings.Join(recorded(w, &w.dials), ""), strings.Repeat("203.0.113.9:81", dials))
			lookups := map[policy.Reason]string{policy.ReasonAllowlist: "allowed.test.", policy.ReasonPrivateAddress: "inside.test."}
			equal(t, "look-ups", strings.Join(recorded(w, &w.lookups), " "), lookups[test.reason])
		})
	}
}

func TestNoDeciderRefuses(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) { o.Decider = nil })
	w.dial().send(connectTo("allowed.test:7")).wantStatus(http.StatusForbidden)
}

func TestRefusalsExplainThemselves(t *testing.T) {
	closed := listen(t)
	closed.Close()
	w := newWorld(t, closed.Addr().String())
	for target, want := range map[string][3]string{
		"denied.test:443":  {"403", `http_request_denied; details="not_listed"`, "egressbox allow denied.test\n"},
		"denied.test:5432": {"403", "http_request_denied", "egressbox allow denied.test:5432\n"},
		"inside.test:443":  {"403", "http_request_denied", "egressbox allow localhost:443"},
		"missing.test:443": {"502", "dns_error", "does not resolve"},
		"allowed.test:443": {"502", "error=", "cannot reach allowed.test:443"},
	} {
		for _, request := range []string{connectTo(target), get("http://"+target+"/", target)} {
			response, body := w.dial().send(request).response()
			contains(t, response.Status, want[0])
			contains(t, response.Header.Get("Proxy-Status"), want[1])
			contains(t, body, want[2])
			equal(t, "a detail of the host in "+body, strings.Contains(body, "secret") || strings.Contains(body, "127.0"), false)
		}
	}
	equal(t, "status of a timeout", failure(policy.Target{}, &net.OpError{Err: &net.DNSError{IsTimeout: true}}).status, http.StatusGatewayTimeout)
}

func TestCaptured(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	w.setRules("allowed.test", "localhost:5432")
	w.capture("198.18.0.1:7").ping()
	w.capture("[::1]:5432").ping()
	for _, destination := range []string{"198.18.0.2:7", "198.18.0.3:7", "127.0.0.1:5433"} {
		if _, err := io.ReadAll(w.capture(destination)); err == nil {
			t.Error("no reset for", destination)
		}
	}
	contains(t, w.capture("198.18.0.2:80").send(get("/", "denied.test")).wantStatus(http.StatusForbidden), "allow denied.test")
	w.wantEvents("transparent allowed.test:7 allowlist", "transparent localhost:5432 allowlist", "transparent denied.test:7 not_listed",
		"transparent 198.18.0.3:7 invalid_host", "transparent localhost:5433 not_listed", "transparent denied.test:80 not_listed")
}

func TestTunnelIsByteExactAndMetered(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	data := make([]byte, 8<<20)
	rand.Read(data[1:])
	c := w.dial().send(connectTo("allowed.test:7") + string(data[:100])).expect(established)
	go c.send(string(data[100:]))
	got := make([]byte, len(data))
	must(io.ReadFull(c, got))
	equal(t, "echo is exact", bytes.Equal(got, data), true)
	testkit.Eventually(t, "an open tunnel is metered", func() bool { return w.sent.Load() == 8<<20 && w.got.Load() == 8<<20 })
	equal(t, "after a half-close", c.send("last").closeWrite().readAll(), "last")
	testkit.Eventually(t, "the tunnel ends", func() bool { return w.open.Load() == 0 })
}

func TestOtherProtocolsAreNotStalled(t *testing.T) {
	echoing := newWorld(t, tcpOrigin(t, echo))
	greeting := newWorld(t, tcpOrigin(t, func(conn net.Conn) {
		fmt.Fprint(conn, "220 ready\r\n")
		echo(conn)
	}))
	for _, target := range []string{"allowed.test:25", "allowed.test:80"} {
		greeting.connect(target).expect("220 ready\r\n").ping()
		for _, first := range []string{
			"x", "GET", "EHLO me\r\n", "GET key\r\n", "*1\r\n", "\r\n", "\x16", "\x16\x00\x00\x00\x00\x00", "\x00",
			"SSH-2.0-x\r\n", strings.Repeat("a", 3*maxHeadSize),
		} {
			c := echoing.connect(target)
			go c.send(first)
			c.expect(first).ping()
		}
	}
}

func TestNameCheck(t *testing.T) {
	shapes := map[string]func(name string) string{
		"hello":         func(name string) string { return hello(name, 16000) },
		"small records": func(name string) string { return hello(name, 7) },
		"capitals":      func(name string) string { return hello(strings.ToUpper(name), 16000) },
		"odd version":   func(name string) string { return "\x16\x00\x00" + hello(name, 16000)[3:] },
		"warning first": func(name string) string { return "\x15\x03\x01\x00\x02\x01\x5a" + hello(name, 16000) },
		"request":       func(name string) string { return get("/", name+":1") },
		"blank lines":   func(name string) string { return "\r\n\n\r\n " + get("/", name) },
		"lower case":    func(name string) string { return "put\t/  http/1.1\nhOsT :" + name + "\n\n" },
		"padded": func(name string) string {
			return "GET / HTTP/1.1\r\nA: " + strings.Repeat("a", 50000) + "\r\nHost: " + name + "\r\n\r\n"
		},
		"absolute URL":  func(name string) string { return get("http://"+name+"/", "allowed.test") },
		"inner CONNECT": func(name string) string { return connectTo(name + ":443") },
		"cleartext h2": func(name string) string {
			block := append([]byte{0x82, 0x86, 0x84, 0x01}, appendCounted(nil, name)...)
			return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00" + string(append([]byte{0, 0, byte(len(block)), 1, 5, 0, 0, 0, 1}, block...))
		},
	}
	for shape, build := range shapes {
		t.Run(shape, func(t *testing.T) {
			seen := make(chan string, 1)
			w := newWorld(t, tcpOrigin(t, func(conn net.Conn) {
				data, _ := io.ReadAll(conn)
				seen <- string(data)
			}))
			w.setRules("allowed.test", "other.test", "203.0.113.9")
			for _, split := range []int{0, 1, 4, 12} {
				try := func(target, name string) (sent, arrived string) {
					sent = build(name)
					before := w.sent.Load()
					c := w.connect(target).send(sent[:split])
					if split == 1 {
						testkit.Eventually(t, "the first byte passes alone", func() bool { return w.sent.Load() > before })
					}
					c.send(sent[split:]).closeWrite().readAll()
					return sent, <-seen
				}
				for _, pair := range [][2]string{{"allowed.test:443", "allowed.test"}, {"allowed.test:443", "other.test"}, {"203.0.113.9:443", "denied.test"}} {
					sent, arrived := try(pair[0], pair[1])
					equal(t, fmt.Sprint(pair, " arrives whole"), arrived == sent, true)
				}
				if sent, arrived := try("allowed.test:443", "denied.test"); len(arrived) > 40 || arrived == sent {
					t.Errorf("the remote end saw %.100q", arrived)
				}
			}
			w.wantReason(policy.ReasonNameMismatch)
		})
	}
}

func TestAmbiguousFirstBytesAreRefused(t *testing.T) {
	for first, reason := range map[string]policy.Reason{
		get("/", "allowed.test", "Host: denied.test"):                 policy.ReasonNameMismatch,
		get("/", "allowed.test", " denied.test"):                      policy.ReasonNameMismatch,
		get("/", "allowed.test", "A: b\rHost: denied.test"):           policy.ReasonNameMismatch,
		get("http://allowed.test@denied.test/", "allowed.test"):       policy.ReasonNameMismatch,
		"GET /\r\nHost: denied.test\r\n\r\n":                          policy.ReasonNameMismatch,
		"\x14\x03\x03\x00\x01\x01" + hello("denied.test", 16000):      policy.ReasonNameMismatch,
		"\x16\x03\x01\x00\x00" + hello("denied.test", 16000):          policy.ReasonNameMismatch,
		get("/", "denied.test", "A: "+strings.Repeat("a", 70000)):     policy.ReasonLimit,
		strings.Repeat("\r\n", maxHeadSize) + get("/", "denied.test"): policy.ReasonLimit,
		strings.Repeat("A", 2*maxHeadSize) + get("/", "denied.test"):  policy.ReasonLimit,
	} {
		seen := make(chan []byte, 1)
		w := newWorld(t, tcpOrigin(t, func(conn net.Conn) {
			data, _ := io.ReadAll(conn)
			seen <- data
		}))
		w.connect("allowed.test:443").send(first).closeWrite().readAll()
		equal(t, "the name got through", bytes.Contains(<-seen, []byte("denied")), false)
		w.wantReason(reason)
	}
}

func TestOpenNetworkChecksNamesSentToAnAddress(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	w.rules.Store(policy.Compile(policy.Settings{Mode: policy.Open, Deny: []policy.Rule{must(policy.ParseDenyRule("denied.test"))}}))
	first := hello("any.test", 16000)
	w.connect("203.0.113.9:443").send(first).expect(first)
	equal(t, "echo", w.connect("203.0.113.9:443").send(hello("denied.test", 16000)).readAll(), "")
}

func TestEachRequestOnPort80IsChecked(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost))
	c := w.connect("allowed.test:80")
	equal(t, "body", c.send(get("/", "allowed.test")).wantStatus(http.StatusOK), "hello allowed.test")
	equal(t, "body", c.send(get("/", "other.test")).wantStatus(http.StatusOK), "hello other.test")
	c.send(get("/", "denied.test")).wantStatus(http.StatusForbidden)
	c.send(get("http://denied.test/", "allowed.test")).wantStatus(http.StatusForbidden)
	equal(t, "dials", len(recorded(w, &w.dials)), 1)

	before := w.sent.Load()
	c = w.capture("198.18.0.1:80").send("GE")
	testkit.Eventually(t, "part of a line passes", func() bool { return w.sent.Load() > before })
	equal(t, "body", c.send(get("/", "198.18.0.1")[2:]).wantStatus(http.StatusOK), "hello allowed.test")
	c.send(get("/", "denied.test")).wantStatus(http.StatusForbidden)
}

func TestRealClientsThroughTunnels(t *testing.T) {
	w := newWorld(t, tlsOrigin(t, sayHost))
	for _, scheme := range []string{"http://", "socks5://", "socks5://any:thing@"} {
		equal(t, scheme, bodyOf(must(clientVia(t, scheme+w.address).Get("https://allowed.test/"))), "hello allowed.test")
	}
	nameless := tls.Client(w.connect("allowed.test:443"), &tls.Config{InsecureSkipVerify: true})
	equal(t, "handshake without a name", nameless.Handshake(), nil)

	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Handler: http.HandlerFunc(sayHost), Protocols: protocols}
	defer server.Close()
	transport := &http.Transport{Protocols: protocols, Proxy: clientVia(t, "socks5://"+newWorld(t, serveOn(t, server.Serve, listen(t))).address).Transport.(*http.Transport).Proxy}
	defer transport.CloseIdleConnections()
	equal(t, "cleartext HTTP/2", must((&http.Client{Transport: transport}).Get("http://allowed.test/")).ProtoMajor, 2)
}

func TestMalformedBytesEndOneConnection(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	open := w.connect("allowed.test:7")
	for first, answer := range map[string]string{
		"\x00\xff":                                             "HTTP/1.1 400",
		"\x04\x01\x00\x50\x01\x02\x03\x04":                     "HTTP/1.1 400",
		hello("allowed.test", 16000):                           "HTTP/1.1 400",
		get("/", "allowed.test"):                               "HTTP/1.1 400",
		get("ftp://allowed.test/", "x"):                        "HTTP/1.1 400",
		connectTo("allowed.test\x00:7"):                        "HTTP/1.1 400",
		connectTo("allowed.test"):                              "HTTP/1.1 403",
		connectTo("allowed.test:0"):                            "HTTP/1.1 403",
		"CONNECT allowed.test:7 HT":                            "",
		"\x05\x00":                                             "\x05\xff",
		"\x05\x01\x00\x05\x01\x00\x09":                         "\x05\x00\x05\x08",
		"\x05\x01\x00\x05\x03\x00\x01\x00\x00\x00\x00\x00\x00": "\x05\x00\x05\x07",
		socksTo("", 7):                                         "\x05\x00\x05\x02",
		socksTo("allowed.test:7", 7):                           "\x05\x00\x05\x02",
		socksTo("allowed.test\x00", 7):                         "\x05\x00\x05\x02",
	} {
		w.dial().send(first).closeWrite().expect(answer).readAll()
	}
	open.ping()
	equal(t, "dials", len(recorded(w, &w.dials)), 1)
}
