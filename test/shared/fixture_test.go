//go:build linux

// Package shared tests the shared proxy of egressbox serve.
package shared

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

const (
	patience = time.Minute
	echoPort = 7
	red      = "red:red-0123456789abcdef"
	blue     = "blue:blue-0123456789abcdef"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newOrigin(t *testing.T) *testnet.Host {
	return testnet.NewHost(t).Web().TCP(echoPort, testnet.Echo)
}

// newOperator returns a user who has the token files of red and blue.
func newOperator(t *testing.T) *testnet.User {
	t.Helper()
	u := testnet.NewUser(t, testnet.Ordinary)
	for _, login := range []string{red, blue} {
		name, token, _ := strings.Cut(login, ":")
		u.WriteFile("~/"+name+".token", token+"\n")
	}
	return u
}

// twoClients gives red and blue a host each. more goes in at the top level.
func twoClients(forRed, forBlue *testnet.Host, more string) string {
	return fmt.Sprintf(`{%s
		"profiles": {"r": {"network": {"allowedDomains": [%q]}}, "b": {"network": {"allowedDomains": [%q]}}},
		"clients": {"red": {"tokenFile": "~/red.token", "profile": "r"}, "blue": {"tokenFile": "~/blue.token", "profile": "b"}}
	}`, more, forRed.Name, forBlue.Name)
}

// A replica is a running serve.
type replica struct {
	*testnet.Process
	t          *testing.T
	user       *testnet.User
	api, proxy string // HOST:PORT
}

func serveArgs(more ...string) []string {
	return append([]string{"serve", "--listen", "127.0.0.1:0", "--proxy-listen", "127.0.0.1:0"}, more...)
}

func start(t *testing.T, u *testnet.User, more ...string) *replica {
	t.Helper()
	return await(t, u, u.Start(serveArgs(more...)...))
}

func await(t *testing.T, u *testnet.User, process *testnet.Process) *replica {
	t.Helper()
	process.WaitFor("; sign in at")
	portAfter := func(label string) string {
		_, rest, found := strings.Cut(process.Stderr(), label)
		if !found {
			return ""
		}
		_, port, err := net.SplitHostPort(strings.TrimSuffix(strings.Fields(rest)[0], ";"))
		must(t, err)
		return "127.0.0.1:" + port
	}
	return &replica{Process: process, t: t, user: u, api: portAfter("listening on http://"), proxy: portAfter("shared proxy on ")}
}

func (r *replica) signal(signal syscall.Signal) {
	r.t.Helper()
	must(r.t, r.Signal(signal))
}

// hangUp sends SIGHUP, and waits for one more line with text.
func (r *replica) hangUp(text string) {
	r.t.Helper()
	before := strings.Count(r.Stderr(), text)
	r.signal(syscall.SIGHUP)
	testkit.Eventually(r.t, text, func() bool { return strings.Count(r.Stderr(), text) > before })
}

func (r *replica) curl(scheme, login, url string) testnet.Result {
	r.t.Helper()
	testneed.Program(r.t, "curl", "curl")
	return r.user.Exec("curl", "-fsS", "--proxy", scheme+"://"+r.proxy, "--proxy-user", login, url)
}

// call uses the API with its token.
func (r *replica) call(method, path, body string) (status int, reply string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.api+path, strings.NewReader(body))
	must(r.t, err)
	if strings.HasPrefix(path, "/v1/") {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(r.user.ReadFile("~/.local/state/egressbox/token")))
	}
	response, err := http.DefaultClient.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(r.t, err)
	return response.StatusCode, string(content)
}

func (r *replica) awaitReply(path, text string) (reply string) {
	r.t.Helper()
	testkit.Eventually(r.t, text+" in "+path, func() bool {
		_, reply = r.call("GET", path, "")
		return strings.Contains(reply, text)
	})
	return reply
}

func (r *replica) dial() net.Conn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.proxy)
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// send makes one request on a new connection, and leaves that open.
func (r *replica) send(login, method, target string) net.Conn {
	r.t.Helper()
	conn := r.dial()
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nProxy-Authorization: Basic %s\r\n\r\n",
		method, target, strings.TrimPrefix(target, "http://"), base64.StdEncoding.EncodeToString([]byte(login)))
	return conn
}

// statusOf returns 0 if the connection ends with no answer.
func statusOf(conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (r *replica) wantConnect(login, target string, want int) net.Conn {
	r.t.Helper()
	conn := r.send(login, "CONNECT", target)
	if got := statusOf(conn); got != want {
		r.t.Fatalf("CONNECT %s as %s gives %d, want %d\n%s", target, login, got, want, r.Stderr())
	}
	return conn
}

func (r *replica) tunnel(login string, host *testnet.Host) net.Conn {
	r.t.Helper()
	conn := r.wantConnect(login, host.Address(echoPort), http.StatusOK)
	wantAlive(r.t, conn)
	return conn
}

func wantAlive(t *testing.T, tunnel net.Conn) {
	t.Helper()
	_, err := tunnel.Write([]byte{0})
	must(t, err)
	_, err = tunnel.Read(make([]byte, 1))
	must(t, err)
}

func wantCut(t *testing.T, tunnel net.Conn) {
	t.Helper()
	_, err := tunnel.Read(make([]byte, 1))
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the tunnel was not reset: %v", err)
	}
}
