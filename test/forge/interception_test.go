//go:build linux

package forge_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	secret = "the-real-secret-0123456789"
	// secretPattern finds the secret without holding it.
	secretPattern = "the-rea[l]-secret"
	curlWithKey   = `curl -sS -H "X-Api-Key: $KEY" `
)

// tellKey says what a request presented, in words that are not masked.
func tellKey(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, presented(r), "by", r.Proto) }

func presented(r *http.Request) string {
	key := r.Header.Get("X-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "token ")
	switch {
	case key == secret:
		return "secret"
	case strings.HasPrefix(key, "egressbox_"):
		return "placeholder"
	default:
		return "nothing"
	}
}

// withKey gives the variable KEY a secret for one host. network is more of that object's members.
func withKey(t *testing.T, u *testnet.User, r route, host *testnet.Host, network string) *testnet.User {
	testneed.Program(t, "curl", "curl")
	u.WriteSettings(fmt.Sprintf(`{
		"network": {"allowedDomains": [%[1]q], "proxyEnv": %[2]t, %[3]s},
		"credentials": [{"env": "KEY", "hosts": [%[1]q], "from": {"env": "HOST_VALUE"}}],
	}`, host.Name, r.proxyEnv, network))
	return u.WithEnv("HOST_VALUE="+secret, "HOST="+host.Name)
}

func script(u *testnet.User, text string, flags ...string) testnet.Result {
	return u.Run(append(append([]string{"run"}, flags...), "--", "sh", "-ec", text)...)
}

// pythonWebSocket sends one frame, masked with zeros, and prints the two that come back.
const pythonWebSocket = `
import os, socket, ssl, urllib.parse
host, proxy = os.environ["HOST"], urllib.parse.urlparse(os.environ.get("HTTPS_PROXY", ""))
def head(stream):
    while stream.readline().strip(): pass
plain = socket.create_connection((proxy.hostname or host, proxy.port or 443))
if proxy.port:
    plain.sendall(f"CONNECT {host}:443 HTTP/1.1\r\nHost: {host}:443\r\n\r\n".encode())
    head(plain.makefile("rb"))
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
secure = context.wrap_socket(plain, server_hostname=host)
secure.sendall((f"GET /socket HTTP/1.1\r\nHost: {host}\r\nX-Api-Key: {os.environ['KEY']}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n").encode())
stream = secure.makefile("rb")
head(stream)
secure.sendall(b"\x81\x84\0\0\0\0ping")
print("websocket:", *(stream.read(stream.read(2)[1]).decode() for _ in range(2)))
`

func TestClientsTrustTheRunsAuthority(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		for program, debian := range map[string]string{"node": "nodejs", "python3": "python3", "gh": "gh"} {
			testneed.Program(t, program, debian)
		}
		routes := http.NewServeMux()
		routes.HandleFunc("/", tellKey)
		routes.Handle("/socket", websocket.Server{Handler: func(socket *websocket.Conn) {
			_, _ = io.WriteString(socket, presented(socket.Request())) // a failure shows at the client
			_, _ = io.Copy(socket, socket)
		}})
		u = withKey(t, u, r, testnet.NewHost(t).HTTPS(443, routes), "")
		u.WriteFile("socket.txt", pythonWebSocket)
		script(u, `
			echo curl 1: $(`+curlWithKey+`--http1.1 -w %{http_version} https://$HOST)
			echo curl 2: $(`+curlWithKey+`--http2 -w %{http_version} https://$HOST)
			echo go: $(GH_TOKEN=$KEY GH_ENTERPRISE_TOKEN=$KEY gh api https://$HOST/)
			echo node: $(node -e 'require("https").get("https://" + process.env.HOST, {headers: {"X-Api-Key": process.env.KEY}}, r => r.pipe(process.stdout))')
			echo python: $(python3 -c 'import os, urllib.request as u; print(u.urlopen(u.Request("https://" + os.environ["HOST"], headers={"X-Api-Key": os.environ["KEY"]})).read().decode())')
			python3 socket.txt`).
			WantStatus(0).WantStdout("curl 1: secret", " 1.1\n", "curl 2: secret by HTTP/2.0 2\n", "go: secret", "node: secret", "python: secret", "websocket: secret ping")
	})
}

func TestRepliesStream(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		seen := make(chan struct{}, 1)
		u = withKey(t, u, r, testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "first with the", presented(r))
			_ = http.NewResponseController(w).Flush()
			select {
			case <-seen:
				fmt.Fprintln(w, "second")
			case <-r.Context().Done():
			}
		})), "")
		for _, version := range []string{"--http1.1", "--http2"} {
			client := u.Start("run", "--", "sh", "-c", curlWithKey+version+" -N https://$HOST")
			client.WaitFor("first with the secret")
			seen <- struct{}{}
			client.Wait().WantStatus(0).WantStdout("second")
		}
	})
}

func TestSecretGoesOnlyToItsHostOverVerifiedTLS(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		tell := http.HandlerFunc(tellKey)
		own, ruled, tunnelled := testnet.NewHost(t).HTTP(80, tell).HTTPS(443, tell), testnet.NewHost(t).HTTPS(443, tell), testnet.NewHost(t).HTTPS(443, tell)
		var reachedImpostor atomic.Bool
		for port, certificates := range map[uint16][]tls.Certificate{8443: nil, 9443: {testnet.Certificate(t, ruled.Name)}} {
			// With no certificate given, it has one from an unknown authority.
			impostor := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reachedImpostor.Store(true) }))
			impostor.Listener.Close()
			listeners := own.Listen(port)
			listeners[1].Close()
			impostor.Listener, impostor.TLS = listeners[0], &tls.Config{Certificates: certificates}
			impostor.Config.ErrorLog = log.New(io.Discard, "", 0)
			impostor.StartTLS()
			t.Cleanup(impostor.Close)
		}
		u = withKey(t, u, r, own, `"requests": [{"host": "`+ruled.Name+`", "decision": "allow"}]`).WithEnv("RULED="+ruled.Name, "TUNNELLED="+tunnelled.Name)
		script(u, `get() { `+curlWithKey+`"$@"; }; status() { get -o /dev/null -w '%{http_code}' "$@"; }
			echo own: $(get https://$HOST)
			echo plain: $(get http://$HOST)
			echo ruled: $(get https://$RULED)
			echo tunnelled: $(get --cacert `+testnet.CABundle+` https://$TUNNELLED)
			echo unknown authority: $(status -k https://$HOST:8443)
			echo wrong name: $(status -k https://$HOST:9443)
			echo other Host: $(status -H "Host: $RULED" https://$HOST/fronted)
			echo other TLS name: $(status -k --connect-to ::$RULED: https://$HOST/fronted)`, "--allow", ruled.Name, "--allow", tunnelled.Name).
			WantStatus(0).WantStdout("own: secret", "plain: placeholder", "ruled: placeholder", "tunnelled: placeholder",
			"unknown authority: 502", "wrong name: 502", "other Host: 4", "other TLS name: 000")
		if requests := fmt.Sprint(own.Seen().Requests, ruled.Seen().Requests); reachedImpostor.Load() || strings.Contains(requests, "fronted") {
			t.Errorf("reached an impostor = %v; requests %s", reachedImpostor.Load(), requests)
		}
	})
}

func TestRequestRules(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		host := testnet.NewHost(t).Web()
		u = withKey(t, u, r, host, fmt.Sprintf(`"requests": [
			{"host": %[1]q, "methods": ["GET"], "path": "/v1/**", "decision": "allow"},
			{"host": %[1]q, "path": "/orders", "decision": "ask"}]`, host.Name))
		for _, scheme := range []string{"http", "https"} {
			host.Forget()
			script(u, `url=`+scheme+`://$HOST; curl -sS $url/v1/a; curl -sS -X PUT $url/v1/a; curl -sS $url/orders; curl -sS --path-as-is $url/v1/../admin`).
				WantStatus(0).WantStdout(testnet.Greeting, "PUT "+host.Name+"/v1/a is denied", "nobody is there to ask", "ambiguous")
			wantLines(t, "forwarded", host.Seen().Requests, "GET "+host.Name+"/v1/a")
		}
	})
}
