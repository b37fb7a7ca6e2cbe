package api

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/metrics"
)

func TestToken(t *testing.T) {
	f := start(t)
	token := f.credentials.token
	for _, header := range []string{"", "Bearer", "Bearer ", "Bearer " + token[:len(token)-1], "Bearer " + token + "x", "Basic " + token, token} {
		f.expect(401, "GET", "/v1/approvals", "", "Authorization", header)
		f.expect(401, "GET", "/", "", "Authorization", header)
	}
	f.expect(401, "GET", "/v1/approvals?token="+token, "", "Authorization", "", "Cookie", "token="+token)
	if f.feed.Connected() {
		t.Error("a refused request counts as being connected")
	}
	f.expect(200, "GET", "/v1/approvals", "", "Authorization", "bearer  "+token)
	f.expect(200, "GET", "/", "")
	for _, path := range []string{"/assets/index.html", "/assets/..%2fopenapi.json", "/assets/none.js"} {
		f.expect(404, "GET", path, "", "Authorization", "")
	}
}

func TestTokenFile(t *testing.T) {
	dir := t.TempDir()
	first, err := loadCredentials(dir)
	must(t, err)
	if again, err := loadCredentials(dir); err != nil || again.token != first.token {
		t.Errorf("the token did not last: %v", err)
	}
	must(t, os.WriteFile(tokenPath(dir), []byte("\ufeff "+first.token+"\r\n"), 0o600))
	if token, err := readToken(dir); err != nil || token != first.token {
		t.Errorf("as an editor saves it: %v", err)
	}
	for _, content := range []string{"", "\n", "short", first.token + "\n" + first.token} {
		must(t, os.WriteFile(tokenPath(dir), []byte(content), 0o600))
		_, err := Start(testOptions(dir, "127.0.0.1:0"))
		contains(t, fmt.Sprint(err), tokenPath(dir), "delete it")
	}
	if runtime.GOOS != "windows" {
		must(t, errors.Join(os.WriteFile(tokenPath(dir), []byte(first.token), 0o600), os.Chmod(tokenPath(dir), 0o644)))
		_, err = readToken(dir)
		contains(t, fmt.Sprint(err), "other users")
	}
}

func TestSignInLinkWorksOnce(t *testing.T) {
	f := start(t)
	_, code, _ := strings.Cut(decode[signInLink](t, f.expect(200, "POST", "/v1/sign-in-links", "")).URL, "#code=")
	f.expect(401, "GET", "/v1/rules", "", "Authorization", "Bearer "+code)
	body := fmt.Sprintf(`{"code": %q}`, code)
	session := "Bearer " + decode[map[string]string](t, f.expect(200, "POST", "/v1/sessions", body, "Authorization", ""))["session"]
	f.expect(401, "POST", "/v1/sessions", body)
	f.expect(401, "POST", "/v1/sessions", "{}")
	f.expect(200, "GET", "/v1/rules", "", "Authorization", session)
	f.expect(401, "POST", "/v1/sign-in-links", "", "Authorization", session)
	start(t).expect(401, "GET", "/v1/rules", "", "Authorization", session)
}

func TestCodesAndSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &credentials{token: "the token of this test"}
		early, late, session := c.newCode(), c.newCode(), c.session(time.Now().Add(sessionLife))
		time.Sleep(codeLife - time.Second)
		if !c.redeem(early) || !c.isSession(session) || c.isSession("9"+session) {
			t.Error("wrong while fresh")
		}
		time.Sleep(sessionLife)
		if c.redeem(late) || c.isSession(session) {
			t.Error("still good when old")
		}
	})
}

func FuzzSession(f *testing.F) {
	c := &credentials{token: "the token of this test"}
	for _, seed := range []string{"", ".", "99999999999.", "-1.x", (&credentials{token: "another"}).session(time.Unix(1<<40, 0))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		if c.isSession(given) {
			t.Errorf("%q passes for a session", given)
		}
	})
}

func TestHostAndOrigin(t *testing.T) {
	f := start(t)
	for _, path := range []string{"/", "/metrics", "/healthz", "/v1/approvals"} {
		for _, host := range []string{"example.com", "localhost.example.com:7391", "127.0.0.1.example.com"} {
			f.expect(403, "GET", path, "", "Host", host)
		}
		for _, host := range []string{"localhost:7391", "LOCALHOST.", "[::1]:8000"} {
			f.expect(200, "GET", path, "", "Host", host)
		}
		for _, origin := range []string{"null", "", "http://example.com", "http://127.0.0.1:1", f.URL() + ".example.com"} {
			f.expect(403, "GET", path, "", "Origin", origin)
		}
		f.expect(200, "GET", path, "", "Origin", f.URL())
	}
}

func TestProbesWorkUnderAnyNameBeyondLoopback(t *testing.T) {
	wide := &Endpoint{address: netip.MustParseAddrPort("0.0.0.0:7391")}
	router := wide.router(start(t).routes())
	for url, want := range map[string]int{
		"http://egressbox.tools.svc:7391/metrics": 200, "http://egressbox.tools.svc:7391/healthz": 200,
		"http://egressbox.tools.svc:7391/v1/approvals": 403, "http://203.0.113.7:7391/v1/approvals": 401,
	} {
		response := httptest.NewRecorder()
		router.ServeHTTP(response, httptest.NewRequest(http.MethodGet, url, nil))
		if response.Code != want {
			t.Errorf("%s: got %d, want %d", url, response.Code, want)
		}
	}
}

func TestStartRefusals(t *testing.T) {
	f := start(t)
	_, err := Start(testOptions(f.options.StateDir, "127.0.0.1:0"))
	contains(t, fmt.Sprint(err), "already running at "+f.Address().String())
	dir := t.TempDir()
	_, err = Start(testOptions(dir, f.Address().String()))
	contains(t, fmt.Sprint(err), fmt.Sprint(f.Address().Port()), "--listen")
	_, err = runlink.ServeAddress(dir)
	if announced, _ := runlink.ServeAddress(f.options.StateDir); !errors.Is(err, runlink.ErrNoServe) || announced != f.Address() {
		t.Error("the port is announced for the wrong serve")
	}
	for _, address := range []string{"", "7391", "127.0.0.1:70000"} {
		_, err = Start(testOptions(dir, address))
		contains(t, fmt.Sprint(err), "--listen")
	}
	startWith(t, testOptions(dir, "127.0.0.1:0"))
}

func TestPortIsAnnouncedBeforeItOpens(t *testing.T) {
	_, err := listen("127.0.0.1:0", "--listen", metrics.New(""), func(address netip.AddrPort) error {
		still, err := net.Listen("tcp", address.String())
		must(t, err)
		return errors.Join(still.Close(), errors.New("the disk is full"))
	})
	contains(t, fmt.Sprint(err), "the disk is full")
}

func TestPortZeroSurvivesLosingItsFirstChoice(t *testing.T) {
	var rival net.Listener
	var announced netip.AddrPort
	endpoint, err := listen("127.0.0.1:0", "--listen", metrics.New(""), func(address netip.AddrPort) error {
		if announced = address; rival == nil {
			rival, _ = net.Listen("tcp", address.String())
		}
		return nil
	})
	must(t, err)
	if endpoint.listener.Addr().String() != announced.String() {
		t.Errorf("it listens on %v, and announced %v", endpoint.listener.Addr(), announced)
	}
	must(t, errors.Join(rival.Close(), endpoint.listener.Close()))
}

func TestLimits(t *testing.T) {
	f := start(t)
	f.expect(431, "GET", "/healthz", "", "X-Padding", strings.Repeat("x", 2*maxHeaderSize))
	for range maxStreams {
		if status := f.open("GET", "/v1/events", "").StatusCode; status != http.StatusOK {
			t.Fatalf("a stream within the limit got %d", status)
		}
	}
	f.expect(429, "GET", "/v1/events", "")
	testkit.Eventually(t, "the refused requests to end", func() bool { return f.connections.Load() == maxStreams })
	var idle []net.Conn
	for range maxConnections - maxStreams + 1 {
		conn, err := net.Dial("tcp", f.Address().String())
		must(t, err)
		idle = append(idle, conn)
	}
	refusal, err := io.ReadAll(idle[len(idle)-1])
	must(t, err)
	contains(t, string(refusal), "503", "512 connections")
	for _, conn := range idle {
		conn.Close()
	}
	testkit.Eventually(t, "the connections to be freed", func() bool { return f.connections.Load() == maxStreams })
	exposed := f.expect(200, "GET", "/metrics", "")
	contains(t, exposed, `egressbox_api_refused_total{limit="streams"} 1`)
	if strings.Contains(exposed, `{limit="connections"} 0`) {
		t.Error("the refused connection was not counted")
	}
}
