package proxy

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
)

func through(upstream string) func(*world, *Options) {
	return func(_ *world, o *Options) {
		o.Upstream = func(policy.Target) *url.URL { return must(url.Parse(upstream)) }
	}
}

func checkUpstreamFails(t *testing.T, origin, upstream string) {
	t.Helper()
	w := newWorld(t, origin, through(upstream))
	for _, request := range []string{connectTo("allowed.test:443"), get("http://allowed.test/", "x")} {
		response, body := w.dial().send(request).response()
		equal(t, "status", response.StatusCode, http.StatusBadGateway)
		equal(t, "a challenge", strings.Contains(fmt.Sprint(response.Header), "Authenticate"), false)
		equal(t, "body", body, "egressbox: the upstream proxy cannot be used\n")
	}
	notices := recorded(w, &w.notices)
	equal(t, fmt.Sprint("number of ", notices), len(notices), 1)
	contains(t, fmt.Sprint(notices), must(url.Parse(upstream)).Host)
	equal(t, "password shown", strings.Contains(fmt.Sprint(notices), "hunter"), false)
	equal(t, "direct dials", len(recorded(w, &w.dials)), 0)
}

func TestUpstream(t *testing.T) {
	for _, scheme := range []string{"http", "https", "socks5", "socks5h"} {
		t.Run(scheme, func(t *testing.T) {
			origin := httpOrigin(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.Header["Proxy-Authorization"]) })
			company := newWorld(t, origin)
			company.setRules("allowed.test", "denied.test", "203.0.113.9", "2001:db8::1")
			gate := NewGate(func(user, password string) *Proxy {
				return map[string]*Proxy{"me p@ss": company.proxy}[user+" "+password]
			}, nil)
			defer gate.Close()
			listener := listen(t)
			if scheme == "https" {
				listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{identity().certificate}})
			}
			address := serveOn(t, gate.Serve, listener)
			w := newWorld(t, origin, through(scheme+"://me:p%40ss@"+address))
			w.setRules("allowed.test", "other.test", "localhost:81", "203.0.113.9", "2001:db8::1")

			equal(t, "plain", w.dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK), "allowed.test[]")
			for _, c := range []*wire{
				w.connect("allowed.test:81"), w.connect("allowed.test:80"), w.capture("198.18.0.1:80"), w.connect("203.0.113.9:80"), w.connect("[2001:db8::1]:81"),
			} {
				equal(t, "tunnel", c.send(get("/", "allowed.test")).wantStatus(http.StatusOK), "allowed.test[]")
			}
			w.dial().send(connectTo("denied.test:81")).wantStatus(http.StatusForbidden)
			w.dial().send(connectTo("other.test:81")).wantStatus(http.StatusBadGateway)
			equal(t, "own look-ups and dials", len(recorded(w, &w.lookups))+len(recorded(w, &w.dials)), 0)
			w.connect("localhost:81")
			for _, event := range recorded(company, &company.events) {
				if event.Host.IsLocalhost() || event.Host.String() == "denied.test" || event.Via == policy.ViaConnect && event.Port == 80 && event.Host.IsName() {
					t.Error("the upstream proxy saw", event)
				}
			}
			checkUpstreamFails(t, origin, scheme+"://me:hunter2@"+address)
			gate.Close()
			checkUpstreamFails(t, origin, scheme+"://me:hunter2@"+address)
		})
	}
}

func TestUpstreamCannotEchoItsCredentials(t *testing.T) {
	upstream, _ := scripted(t, "HTTP/1.1 503 No\r\nX-Squid-Error: ERR_DNS_FAIL 0\r\nContent-Length: 7\r\n\r\nhunter2")
	w := newWorld(t, upstream, through("http://me:hunter2@"+upstream))
	contains(t, w.dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusBadGateway), "(status 503)")
	w.dial().send("TRACE" + get("http://allowed.test/", "x")[3:]).wantStatus(http.StatusMethodNotAllowed)
}

func TestAnAsteriskDoesNotJoinTheForwardedHost(t *testing.T) {
	upstream, heads := scripted(t, "HTTP/1.1 204 No Content\r\n\r\n")
	w := newWorld(t, upstream, through("http://"+upstream))
	w.connect("allowed.test:80").send("OPTIONS * HTTP/1.1\r\nHost: allowed.test\r\n\r\n").wantStatus(http.StatusNoContent)
	contains(t, <-heads, "OPTIONS http://allowed.test/ HTTP/1.1")
}

func TestUpstreamKeepsAServersFirstWords(t *testing.T) {
	upstream, _ := scripted(t, "HTTP/1.0 200 OK\r\n\r\n220 ready")
	equal(t, "greeting", newWorld(t, upstream, through("http://"+upstream)).connect("allowed.test:25").readAll(), "220 ready")
}

func TestTinyproxy(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("tinyproxy is a Linux peer")
	}
	testneed.Program(t, "tinyproxy", "tinyproxy-bin")
	origin, free := httpOrigin(t, sayHost), listen(t)
	address := free.Addr().(*net.TCPAddr)
	free.Close()
	// Its own upstream is on loopback, so it looks up no name and dials nothing else.
	company := newWorld(t, origin)
	config := filepath.Join(t.TempDir(), "tinyproxy.conf")
	text := fmt.Sprintf("Listen 127.0.0.1\nPort %d\nTimeout 20\nBasicAuth me secret\nUpstream http %s\n", address.Port, company.address)
	equal(t, "writing", os.WriteFile(config, []byte(text), 0o600), nil)
	command := exec.Command("tinyproxy", "-d", "-c", config)
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}()
	testkit.Eventually(t, "tinyproxy listens", func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil
	})
	w := newWorld(t, origin, through("http://me:secret@"+address.String()))
	w.dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK)
	w.connect("allowed.test:81").send(get("/", "allowed.test")).wantStatus(http.StatusOK)
	checkUpstreamFails(t, origin, "http://me:hunter2@"+address.String())
}
