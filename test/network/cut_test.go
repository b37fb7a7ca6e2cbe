//go:build linux

package network_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

// hold hands the test each connection to a port.
func hold(t *testing.T, host *testnet.Host, port uint16) func() *net.TCPConn {
	conns := make(chan *net.TCPConn, 16)
	host.TCP(port, func(conn *net.TCPConn) {
		conns <- conn
		<-t.Context().Done()
	})
	return func() *net.TCPConn {
		t.Helper()
		select {
		case conn := <-conns:
			must(t, conn.SetDeadline(time.Now().Add(patience)))
			return conn
		case <-time.After(patience):
			t.Fatal("no connection came")
			return nil
		}
	}
}

func readThrough(t *testing.T, from io.Reader, mark string) {
	t.Helper()
	for seen := ""; !strings.HasSuffix(seen, mark); {
		var next [1]byte
		_, err := io.ReadFull(from, next[:])
		must(t, err)
		seen += string(next[:])
	}
}

func wantReset(t *testing.T, what string, conn io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("%s: want a reset, got %v", what, err)
	}
}

// uploader begins an upload by each way in, and a response on a published port, and finishes none.
const uploader = `
import os, socket, ssl, sys, time
host, port = sys.argv[1], int(sys.argv[2])
proxy = ("127.0.0.1", int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1]))
listener, held = socket.create_server(("127.0.0.1", port)), []
def dial(to, *steps):
    held.append(socket.create_connection(to))
    for step in steps:
        held[-1].sendall(step)
        held[-1].recv(100)
    return held[-1]
def post(target): return f"POST {target} HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nmark\r\n".encode()
for data in b"mark", b"\0mark":
    dial((host, 9)).sendall(data)
    dial(proxy, f"CONNECT {host}:9 HTTP/1.1\r\n\r\n".encode()).sendall(data)
    dial(proxy, b"\5\1\0", b"\5\1\0\3" + bytes([len(host)]) + host.encode() + b"\0\x09").sendall(data)
dial(proxy).sendall(post(f"http://{host}/"))
dial((host, 80)).sendall(post("/"))
held.append(ssl.create_default_context().wrap_socket(dial(("api." + host, 443)), server_hostname="api." + host))
held[-1].sendall(post("/").replace(b"Host: ", b"Host: api."))
print("listening", flush=True)
client = listener.accept()[0]
client.sendall(b"mark")
time.sleep(600)
`

func TestAKilledUploadIsAReset(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		host := testnet.NewHost(t)
		raw, plain, secure := hold(t, host, 9), hold(t, host, 80), hold(t, host, 443)
		u.WriteSettings(fmt.Sprintf(`{"credentials": [{"env": "KEY", "hosts": [%q], "from": {"file": %q}}]}`,
			host.Subdomain("api"), u.WriteFile("~/key", "0123456789abcdef0123")))
		for _, cause := range []string{"SIGKILL", "the command's exit"} {
			port := fmt.Sprint(21000 + portsTaken.Add(1))
			run := u.Start("run", "--allow", host.Name, "--allow", "api."+host.Name, "--publish", port, "--", "sh", "-c", `python3 -IS -c "$@" & read -r line`, "sh", uploader, host.Name, port)
			run.WaitFor("listening")
			published, err := net.Dial("tcp", "127.0.0.1:"+port)
			must(t, err)
			defer published.Close()
			must(t, published.SetDeadline(time.Now().Add(patience)))
			config := host.TLSConfig()
			config.NextProtos = nil
			far := map[string]io.Reader{"published": published, "plain 1": plain(), "plain 2": plain(), "intercepted": tls.Server(secure(), config)}
			for i := range 6 {
				far[fmt.Sprint("tunnel ", i)] = raw()
			}
			for _, conn := range far {
				readThrough(t, conn, "mark")
			}
			if cause == "SIGKILL" {
				must(t, run.Kill())
			} else {
				must(t, run.Stdin.Close())
			}
			if result := run.Wait(); cause != "SIGKILL" {
				result.WantStderr("an upload to " + host.Address(9) + " was cut")
			}
			for way, conn := range far {
				wantReset(t, cause+", "+way, conn)
			}
		}
	})
}

var portsTaken atomic.Int32

func TestAKilledUploadIsAResetForTheUpstreamProxy(t *testing.T) {
	t.Parallel()
	upstream, host := testnet.NewHost(t), testnet.NewHost(t)
	next := hold(t, upstream, 3128)
	b := start(t, newUser(t).WithEnv("https_proxy=http://"+upstream.Address(3128)), "--allow", host.Name)
	fmt.Fprint(b.mustTunnel(policy.ViaTransparent, host.Address(9)), "mark")
	far := next()
	readThrough(t, far, "\r\n\r\n")
	fmt.Fprint(far, "HTTP/1.1 200 OK\r\n\r\n")
	readThrough(t, far, "mark")
	must(t, b.process.Kill())
	wantReset(t, "the upstream proxy", far)
}

// filler sends letters until nothing takes more, says how many, and exits.
const filler = `
import select, socket, sys
conn, sent = socket.create_connection((sys.argv[1], 9)), 0
conn.setblocking(False)
while select.select([], [conn], [], 0.5)[1]:
    sent += conn.send(b"a" * 65536)
print("sent", sent, flush=True)
`

func TestASlowServerGetsAllOfAnUploadOrAReset(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	for _, outcome := range []string{"whole", "cut"} {
		t.Run(outcome, func(t *testing.T) {
			t.Parallel()
			host := testnet.NewHost(t)
			next := hold(t, host, 9)
			run := testnet.NewUserOnDisk(t, testnet.Ordinary).Start("run", "--allow", host.Name, "--", "python3", "-IS", "-c", filler, host.Name)
			far := next()
			run.WaitFor("waiting for a slow server")
			if outcome == "cut" {
				must(t, run.Signal(syscall.SIGTERM))
				run.Wait().WantStderr("an upload to " + host.Address(9) + " was cut")
				wantReset(t, "letters", far)
				return
			}
			size, err := io.Copy(io.Discard, far)
			must(t, err)
			run.Wait().WantStatus(0).WantStdout(fmt.Sprintln("sent", size)).WantAbsent("was cut")
		})
	}
}

func TestIdleConnectionsAtExitGetNoNotice(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "node", "nodejs")
	testneed.Program(t, "git", "git")
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Method == http.MethodPost {
			_, _ = w.Write(make([]byte, 100_000))
		}
	})
	host := testnet.NewHost(t).HTTP(80, answer).HTTPS(443, answer)
	b := start(t, newUser(t), "--allow", host.Name)
	for _, scheme := range schemes {
		url := scheme + host.Name
		for _, w := range []way{byVariables, byCapture} {
			b.output("head -c 100000 /dev/zero | " + w.curl + "-o /dev/null --data-binary @- " + url)
		}
		b.output("git ls-remote " + url + "/empty.git")
	}
	// These two are still connected when the run ends.
	b.output(`mkfifo /tmp/ready
		NODE_EXTRA_CA_CERTS=` + testnet.CABundle + ` node -e 'fetch(process.argv[1], {method: "POST", body: "a".repeat(1e5)}).then(r => r.text()).then(() => {console.log(); setInterval(() => {}, 1e3)})' https://` + host.Name + ` >/tmp/ready 2>&1 &
		read -r line </tmp/ready && test -z "$line" || exit 1
		python3 -c 'import http.client as h, sys, time; c = h.HTTPConnection(sys.argv[1]); c.request("POST", "/", b"a" * 100000); c.getresponse().read(); print(flush=True); time.sleep(600)' ` + host.Name + ` >/tmp/ready 2>&1 &
		read -r line </tmp/ready && test -z "$line"`)
	wantLines(t, b.finish().WantStatus(0))
}
