package proxy

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

// stamper claims allowed.test and wrong.test, and notes the scheme in a header.
type stamper struct{}

func (stamper) Handling(target policy.Target) (Handling, string) {
	switch host := target.Host.String(); {
	case host != "allowed.test" && host != "wrong.test":
		return Tunnel, ""
	case target.Port == 22:
		return Refuse, "use HTTPS"
	}
	return Intercept, "use HTTPS"
}

func (stamper) Certificate(policy.Host) (*tls.Certificate, error) {
	return new(identity().certificate), nil
}

func (stamper) RoundTrip(request *http.Request, _ policy.Target, via policy.Via, next http.RoundTripper) (*http.Response, error) {
	request = request.Clone(request.Context())
	switch request.URL.Path {
	case "/answer":
		return &http.Response{StatusCode: http.StatusTeapot}, nil
	case "/stray":
		request.URL.Host = "denied.test"
	case "/panic":
		panic("on purpose")
	}
	request.Header.Set("Stamp", fmt.Sprint(request.URL.Scheme, " ", via))
	return next.RoundTrip(request)
}

func intercepting(w *world, options *Options) {
	w.setRules("allowed.test", "other.test", "wrong.test", "203.0.113.9")
	options.Interceptor = stamper{}
}

func sayStamp(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Stamp")) }

func secured(c *wire, name string) *wire {
	return newWire(c.t, tls.Client(c, &tls.Config{ServerName: name, InsecureSkipVerify: true}))
}

func TestInterception(t *testing.T) {
	w := newWorld(t, tlsOrigin(t, sayStamp), intercepting)
	response := must(w.client().Get("https://allowed.test/"))
	equal(t, "claimed", response.Proto+" "+bodyOf(response), "HTTP/2.0 https connect")
	equal(t, "not claimed", bodyOf(must(w.client().Get("https://other.test/"))), "")

	c := secured(w.capture("198.18.0.1:443"), "allowed.test")
	equal(t, "captured", c.send(get("/", "Allowed.test:443")).wantStatus(http.StatusOK), "https transparent")
	c.send(get("/answer", "allowed.test")).wantStatus(http.StatusTeapot)
	c.send(get("/stray", "allowed.test")).wantStatus(http.StatusBadGateway)
	for _, request := range []string{get("/", "other.test"), get("/", "allowed.test:444"), get("https://other.test/", "allowed.test"), get("/", "")} {
		c.send(request).wantStatus(http.StatusForbidden)
	}
	equal(t, "after a panic", c.send(get("/panic", "allowed.test")).readAll(), "")
	contains(t, fmt.Sprint(recorded(w, &w.notices)), "on purpose")

	request := must(http.NewRequest(http.MethodGet, "https://allowed.test/", nil))
	request.Host = "other.test"
	response = must(w.client().Do(request))
	contains(t, bodyOf(response), "it names other.test")
	body := secured(w.connect("wrong.test:443"), "wrong.test").send(get("/", "wrong.test")).wantStatus(http.StatusBadGateway)
	contains(t, body, "certificate is not trusted")
}

func TestInterceptedCleartextSaysSo(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayStamp), intercepting)
	equal(t, "plain", w.dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK), "http http")
	c := w.connect("allowed.test:443").send(get("https://allowed.test/", "allowed.test"))
	equal(t, "in a tunnel", c.wantStatus(http.StatusOK), "http connect")
}

func TestInterceptionCannotBeAvoided(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), intercepting)
	contains(t, w.dial().send(connectTo("allowed.test:22")).wantStatus(http.StatusForbidden), "use HTTPS")
	equal(t, "another protocol", w.connect("allowed.test:443").send("SSH-2.0-x\r\n").readAll(), "")
	equal(t, "another name", w.connect("allowed.test:443").send(hello("other.test", 16000)).readAll(), "")
	w.wantEvents("connect allowed.test:22 request_rule", "connect allowed.test:443 allowlist", "connect allowed.test:443 request_rule",
		"connect allowed.test:443 allowlist", "connect allowed.test:443 name_mismatch")
	equal(t, "dials", len(recorded(w, &w.dials)), 0)
	for _, host := range []string{"other.test", "203.0.113.9"} {
		first := hello("other.test", 16000)
		w.connect(host + ":443").send(first).expect(first)
		equal(t, "claimed name by way of "+host, w.connect(host+":443").send(hello("allowed.test", 16000)).readAll(), "")
		w.connect(host + ":80").send(get("/", "allowed.test")).wantStatus(http.StatusForbidden)
		w.connect(host + ":81").send(get("/", "allowed.test")).wantStatus(http.StatusForbidden)
	}
}

func TestAServerNameThatEndsInADotIsRefusedAndReported(t *testing.T) {
	for _, host := range []string{"allowed.test", "other.test"} { // intercepted, and tunnelled
		w := newWorld(t, tlsOrigin(t, sayStamp), intercepting)
		secured(w.connect(host+":443"), host).send(get("/", host)).wantStatus(http.StatusOK)
		// Go's own client would take the dot off.
		dotted := strings.Replace(hello(host+"x", 16000), host+"x", host+".", 1)
		equal(t, "the answer from "+host, w.connect(host+":443").send(dotted).readAll(), "")
		event := "connect " + host + ":443 "
		w.wantEvents(event+"allowlist", event+"allowlist", event+"name_mismatch")
	}
}

func TestInterceptedStreams(t *testing.T) {
	checkMirror(t, newWorld(t, tlsOrigin(t, mirror), intercepting).client(), "https://allowed.test/", "HTTP/2.0")
	w := newWorld(t, tlsOrigin(t, switching), intercepting)
	c := upgrade(secured(w.connect("allowed.test:443"), "allowed.test"), "/", "websocket")
	w.setRules()
	w.proxy.Recheck()
	equal(t, "after revocation", c.readAll(), "")
}
