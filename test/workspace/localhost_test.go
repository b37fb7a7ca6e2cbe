//go:build linux

package workspace

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

var portsTaken atomic.Int32

// freePort lies below the kernel's own range, so no parallel test can be given it.
func freePort() string { return strconv.Itoa(20000 + int(portsTaken.Add(1))) }

// devServer listens on each ADDRESS:PORT, and ends with its input.
const devServer = `
const listening = process.argv.slice(2).map(at => new Promise(done => {
	const colon = at.lastIndexOf(':')
	require('http').createServer((_, reply) => reply.end('dev ' + at)).listen(at.slice(colon + 1), at.slice(0, colon), done)
}))
Promise.all(listening).then(() => console.log('paused'))
process.stdin.on('data', () => process.exit(0))
`

func get(address string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	reply, err := client.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}

func wantAnswer(t *testing.T, port, want string) {
	t.Helper()
	// Nothing announces that a port found by allowLocalBinding has been published.
	var body string
	testkit.EventuallySucceeds(t, func() (err error) {
		body, err = get("127.0.0.1:" + port)
		return err
	})
	wantEqual(t, "the answer on port "+port, body, want)
}

func wantClosed(t *testing.T, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			t.Errorf("%s is open", address)
		}
	}
}

// hostServer listens on the host's loopback, and counts its requests.
func hostServer(t *testing.T) (port string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "host")
	}))
	t.Cleanup(server.Close)
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port), requests
}

func TestDevServerIsPrivateUntilPublished(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "node", "nodejs")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("server.js", devServer)
		same, mapped, ipv6, private := freePort(), freePort(), freePort(), freePort()
		process := paused(u, "exec node server.js 0.0.0.0:"+same+" localhost:3000 ::1:"+ipv6+" 127.0.0.1:"+private,
			"--publish", same, "--publish", mapped+":3000", "--publish", ipv6, "--network", "off")
		wantAnswer(t, same, "dev 0.0.0.0:"+same)
		wantAnswer(t, mapped, "dev localhost:3000")
		wantAnswer(t, ipv6, "dev ::1:"+ipv6)
		wantClosed(t, "127.0.0.1:"+private, "127.0.0.1:3000", testnet.NearIPv4.String()+":"+same, "[::1]:"+same)
		resume(t, process).WantStatus(0)
		wantClosed(t, "127.0.0.1:"+same)
	})
}

func TestLocalBindingPublishesAllButReservedPorts(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "node", "nodejs")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("server.js", devServer)
		u.WriteSettings(`{"network": {"allowLocalBinding": true}}`)
		port, webhook, hosts := freePort(), freePort(), freePort()
		process := paused(u, "exec node server.js :::"+port+" 127.0.0.1:7391 127.0.0.1:"+webhook+" 127.0.0.1:"+hosts,
			"--webhook", "http://localhost:"+webhook, "--allow", "localhost:"+hosts)
		wantAnswer(t, port, "dev :::"+port)
		process.WaitFor("cannot publish port 7391")
		process.WaitFor("cannot publish port " + webhook)
		wantClosed(t, "127.0.0.1:7391", "127.0.0.1:"+webhook, "127.0.0.1:"+hosts, "127.0.0.1:53", testnet.NearIPv4.String()+":"+port)
		resume(t, process).WantStatus(0).WantAbsent("port 53")
	})
}

func TestAnAnswerOutlivesItsServer(t *testing.T) {
	testneed.Program(t, "/usr/bin/python3", "python3")
	const size = 8 << 20
	u, port := testnet.NewParallelUser(t), freePort()
	process := u.Start("run", "--publish", port, "/usr/bin/python3", "-uc", `if 1:
		import socket, sys
		server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
		print("listening")
		server.accept()[0].sendall(bytes(int(sys.argv[2])))`, port, strconv.Itoa(size))
	process.WaitFor("listening")
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// Small reads leave the end of the answer in the kernel when the server exits.
	if got, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 512)); err != nil || got != size {
		t.Errorf("got %d bytes of %d: %v", got, size, err)
	}
	process.Wait().WantStatus(0)
}

func TestPublishRefusals(t *testing.T) {
	u := testnet.NewParallelUser(t)
	served := regexp.MustCompile(`127\.0\.0\.1:(\d+)`)
	serve := u.Start("serve", "--listen", "127.0.0.1:0")
	servePort := served.FindStringSubmatch(serve.WaitFor("http://127.0.0.1:"))[1]
	busy, _ := hostServer(t)
	both := freePort()
	for message, flags := range map[string][]string{
		"7391: it belongs to egressbox serve":         {"--publish", "7391:3000"},
		servePort + ": it belongs to egressbox serve": {"--publish", servePort},
		"--publish HOSTPORT:" + busy:                  {"--publish", busy},
		"leads that port to the host":                 {"--publish", both, "--allow", "localhost:" + both},
	} {
		u.Run(runArgs("true", flags)...).WantStatus(125).WantStderr(message)
	}
}

func TestLocalhostRuleReachesTheHost(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		allowed, _ := hostServer(t)
		other, requests := hostServer(t)
		inside(u, `
			for name in localhost 127.0.0.1 '[::1]' host.egressbox.internal; do
				for bypass in "" "*"; do
					same "$(curl -fsS --noproxy "$bypass" "http://$name:`+allowed+`")" host
					refused curl -f --noproxy "$bypass" "http://$name:`+other+`"
				done
			done`, "--allow", "localhost:"+allowed)
		if requests.Load() != 0 {
			t.Error("a port with no rule was reached")
		}
	})
}

func TestLocalhostRuleAddedDuringARunWorksByName(t *testing.T) {
	u := testnet.NewParallelUser(t)
	testneed.Program(t, "curl", "curl")
	port, _ := hostServer(t)
	process := paused(u, `
		refused curl -f http://host.egressbox.internal:`+port+`; pause
		until curl -fs http://host.egressbox.internal:`+port+`; do sleep 0.05; done
		refused curl -f http://localhost:`+port)
	u.Run("allow", "localhost:"+port).WantStatus(0)
	resume(t, process).WantStatus(0).WantStdout("host")
}
