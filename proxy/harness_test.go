package proxy

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"} {
		os.Unsetenv(name)
		os.Unsetenv(strings.ToLower(name))
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q lacks %q", text, part)
	}
}

// A world is a proxy whose every dial, whatever the address, ends at one
// origin on loopback. Names resolve to a documentation address.
type world struct {
	testing.TB
	proxy   *Proxy
	address string // the proxy's
	origin  string
	rules   atomic.Pointer[policy.Rules]
	approve func(context.Context) policy.Verdict
	open    atomic.Int64
	sent    atomic.Int64
	got     atomic.Int64

	mu      sync.Mutex
	events  []policy.Event
	notices []string
	lookups []string
	dials   []string
}

func newWorld(t testing.TB, origin string, adjust ...func(*world, *Options)) *world {
	w := &world{TB: t, origin: origin}
	w.setRules("allowed.test", "other.test", "inside.test", "missing.test")
	options := Options{
		Decider: w, Resolver: w, Meter: w,
		Report: func(event policy.Event) { record(w, &w.events, event) },
		Notify: func(line string) { record(w, &w.notices, line) },
		NameOf: func(addr netip.Addr) (policy.Host, bool) {
			name := map[string]string{"198.18.0.1": "allowed.test", "198.18.0.2": "denied.test"}[addr.String()]
			host, err := policy.ParseHost(name)
			return host, err == nil
		},
	}
	for _, each := range adjust {
		each(w, &options)
	}
	w.proxy = New(options)
	w.proxy.roots = identity().roots
	w.proxy.pool = w.proxy.newTransport()
	w.proxy.dialAddress = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		record(w, &w.dials, to.String())
		return dialAddress(ctx, netip.MustParseAddrPort(origin))
	}
	w.address = serveOn(t, w.proxy.Serve, listen(t))
	t.Cleanup(func() {
		w.proxy.Close()
		testkit.Eventually(t, "all is released", func() bool { return w.open.Load() == 0 && w.proxy.server.handshakes.length() == 0 })
	})
	return w
}

func record[T any](w *world, list *[]T, item T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, item)
}

func recorded[T any](w *world, list *[]T) []T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(*list)
}

// setRules takes rules to allow, and after a "!" rules to deny.
func (w *world) setRules(rules ...string) {
	var settings policy.Settings
	for _, text := range rules {
		if denied, ok := strings.CutPrefix(text, "!"); ok {
			settings.Deny = append(settings.Deny, must(policy.ParseDenyRule(denied)))
		} else {
			settings.Allow = append(settings.Allow, must(policy.ParseAllowRule(text)))
		}
	}
	w.rules.Store(policy.Compile(settings))
}

func (w *world) Check(target policy.Target) policy.Verdict { return w.rules.Load().Check(target) }

func (w *world) Decide(ctx context.Context, target policy.Target) policy.Verdict {
	if w.approve != nil && w.Check(target).Decision == policy.Deferred {
		return w.approve(ctx)
	}
	verdict := w.rules.Load().Decide(ctx, target)
	if verdict.Reason != policy.ReasonNotListed { // There a source stands for a ceiling.
		verdict.Source = "/secret/settings.json"
	}
	return verdict
}

func (w *world) CheckAddress(target policy.Target, address policy.Address) policy.Verdict {
	return w.rules.Load().CheckAddress(target, address)
}

func (w *world) LookupNetIP(_ context.Context, _, name string) ([]netip.Addr, error) {
	record(w, &w.lookups, name)
	switch name {
	case "missing.test.":
		return nil, &net.DNSError{Err: "no such host", Server: "secret-resolver"}
	case "inside.test.":
		return []netip.Addr{netip.MustParseAddr("::ffff:127.0.0.1")}, nil
	}
	return []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil
}

func (w *world) Connections(delta int)       { w.open.Add(int64(delta)) }
func (w *world) Transferred(sent, got int64) { w.sent.Add(sent); w.got.Add(got) }
func (*world) Dialed(time.Duration)          {}

// wantEvents takes each event as "VIA TARGET REASON".
func (w *world) wantEvents(want ...string) {
	w.Helper()
	testkit.Eventually(w, fmt.Sprint("events ", want), func() bool { return len(recorded(w, &w.events)) >= len(want) })
	var got []string
	for _, event := range recorded(w, &w.events) {
		got = append(got, fmt.Sprint(event.Via, " ", event.Target(), " ", event.Reason))
	}
	equal(w, "events", strings.Join(got, "; "), strings.Join(want, "; "))
}

func (w *world) wantReason(reason policy.Reason) {
	w.Helper()
	testkit.Eventually(w, "an event with the reason "+string(reason), func() bool {
		return slices.ContainsFunc(recorded(w, &w.events), func(e policy.Event) bool { return e.Reason == reason })
	})
}

func listen(t testing.TB) net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func serveOn(t testing.TB, serve func(net.Listener) error, listener net.Listener) string {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = serve(listener)
	}()
	t.Cleanup(func() {
		listener.Close()
		<-done
	})
	return listener.Addr().String()
}

func tcpOrigin(t testing.TB, handle func(net.Conn)) string {
	return serveOn(t, func(listener net.Listener) error {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}, listen(t))
}

func echo(conn net.Conn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) }

func httpOrigin(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func tlsOrigin(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handle)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{identity().certificate}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func sayHost(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello ", r.Host) }

type testIdentity struct {
	certificate tls.Certificate
	roots       *x509.CertPool
}

var identity = sync.OnceValue(func() testIdentity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		DNSNames: []string{"allowed.test", "other.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return testIdentity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, roots}
})

// A wire is a raw client.
type wire struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func newWire(t testing.TB, conn net.Conn) *wire {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return &wire{conn, t, bufio.NewReader(conn)}
}

func dialWire(t testing.TB, address string) *wire { return newWire(t, must(net.Dial("tcp", address))) }

func (c *wire) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *wire) send(text string) *wire {
	_, _ = io.WriteString(c, text) // What comes back tells whether it arrived.
	return c
}

func (c *wire) closeWrite() *wire {
	_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite()
	return c
}

func (c *wire) expect(want string) *wire {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); string(got[:n]) != want {
		c.t.Fatalf("read %.200q (%v), want %.200q", got[:n], err, want)
	}
	return c
}

func (c *wire) ping() *wire {
	c.t.Helper()
	return c.send("ping\n").expect("ping\n")
}

// readAll reads until the connection ends, well or badly.
func (c *wire) readAll() string {
	c.t.Helper()
	data, err := io.ReadAll(c)
	if os.IsTimeout(err) {
		c.t.Fatalf("still open after %q", data)
	}
	return string(data)
}

func (c *wire) response() (*http.Response, string) {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	return response, bodyOf(response)
}

func (c *wire) wantStatus(status int) string {
	c.t.Helper()
	response, body := c.response()
	equal(c.t, "status with "+body, response.StatusCode, status)
	return body
}

func bodyOf(response *http.Response) string {
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func connectTo(target string) string { return "CONNECT " + target + " HTTP/1.1\r\n\r\n" }

func get(target, host string, headers ...string) string {
	return "GET " + target + " HTTP/1.1\r\nHost: " + host + "\r\n" + strings.Join(append(headers, "\r\n"), "\r\n")
}

func socksTo(host string, port uint16) string {
	return "\x05\x01\x00\x05\x01\x00\x03" + string(append(appendCounted(nil, host), byte(port>>8), byte(port)))
}

func (w *world) dial() *wire { return dialWire(w.TB, w.address) }

func (w *world) connect(target string) *wire {
	w.Helper()
	return w.dial().send(connectTo(target)).expect(established)
}

type capturedListener struct {
	net.Listener
	destination net.Addr
}

type capturedConn struct {
	*net.TCPConn
	destination net.Addr
}

func (c capturedConn) LocalAddr() net.Addr { return c.destination }

func (l capturedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return capturedConn{conn.(*net.TCPConn), l.destination}, nil
}

// capture connects as if the kernel had diverted a connection to destination.
func (w *world) capture(destination string) *wire {
	listener := listen(w.TB)
	c := dialWire(w.TB, listener.Addr().String())
	serveOn(w.TB, w.proxy.ServeCaptured, capturedListener{listener, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(destination))})
	return c
}

func clientVia(t testing.TB, proxyURL string) *http.Client {
	transport := &http.Transport{
		Proxy: http.ProxyURL(must(url.Parse(proxyURL))), DisableCompression: true, ForceAttemptHTTP2: true,
		TLSClientConfig: &tls.Config{RootCAs: identity().roots},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

func (w *world) client() *http.Client { return clientVia(w.TB, "http://"+w.address) }

// hello returns a real TLS hello, in records of at most size bytes.
func hello(name string, size int) string {
	local, remote := net.Pipe()
	defer remote.Close()
	go func() { _ = tls.Client(local, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() }()
	record := make([]byte, 16<<10)
	var records []byte
	for part := range slices.Chunk(record[5:must(remote.Read(record))], size) {
		records = append(append(records, 22, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return string(records)
}

func (q *handshakeQueue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.clients.Len()
}
