//go:build linux

// Package network_test holds what gets out of a sandbox, and what does not.
package network_test

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	socks "golang.org/x/net/proxy"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == withoutIPv6 {
		fmt.Fprintln(os.Stderr, execWithoutIPv6(os.Args[2:]))
		os.Exit(1)
	}
	testnet.Main(m)
}

const patience = 2 * time.Minute

// synthetic is how an address in 198.18.0.0/15 starts.
const synthetic = "198.1"

//go:embed testdata/agent.py
var agent string

// A box is a running sandbox. It runs scripts, and hands out sockets that were connected inside.
type box struct {
	t       *testing.T
	process *testnet.Process
	control *net.UnixConn
	proxy   *url.URL
	ways    []way
	tunnels []policy.Via
	// filter is set if it is no sandbox, but a container behind attach.
	filter *attachment
}

// A frontEnd is run or attach. The cases that take one hold for both.
type frontEnd struct {
	*testnet.User
	start func(flags ...string) *box
}

func underRun(t *testing.T, u *testnet.User, more ...string) frontEnd {
	return frontEnd{u, func(flags ...string) *box { return start(t, u, append(flags, more...)...) }}
}

type order struct{ Script, Network, Host, Port string }

type outcome struct {
	Output string
	Status int
}

func start(t *testing.T, u *testnet.User, flags ...string) *box {
	t.Helper()
	b := startAgent(t, u, u.Command(testnet.Binary(t), append(append([]string{"run"}, flags...), "--", "python3", "-IS", "-c", agent)...))
	var err error
	b.proxy, err = url.Parse(b.output(`printf %s "$EGRESSBOX_SOCKS"`))
	must(t, err)
	return b
}

func startAgent(t *testing.T, u *testnet.User, cmd *exec.Cmd) *box {
	t.Helper()
	testneed.Program(t, "python3", "python3")
	testneed.Program(t, "curl", "curl")
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	inside := os.NewFile(uintptr(pair[1]), "agent")
	defer inside.Close()
	cmd.Stdin = inside
	return &box{t: t, control: adopt(t, pair[0]).(*net.UnixConn), process: u.Launch(cmd), ways: ways, tunnels: tunnels}
}

func adopt(t *testing.T, fd int) net.Conn {
	t.Helper()
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *box) ask(o order) (result outcome, conn net.Conn) {
	b.t.Helper()
	must(b.t, b.control.SetDeadline(time.Now().Add(patience)))
	packet, rights := make([]byte, 1<<18), make([]byte, unix.CmsgSpace(4))
	var size, rightsSize int
	err := json.NewEncoder(b.control).Encode(o)
	if err == nil {
		size, rightsSize, _, _, err = b.control.ReadMsgUnix(packet, rights)
	}
	if err != nil {
		b.t.Fatalf("no answer to %+v: %v\n%s", o, err, b.finish())
	}
	must(b.t, json.Unmarshal(packet[:size], &result))
	if rightsSize > 0 {
		messages, err := unix.ParseSocketControlMessage(rights[:rightsSize])
		must(b.t, err)
		fds, err := unix.ParseUnixRights(&messages[0])
		must(b.t, err)
		conn = adopt(b.t, fds[0])
	}
	return result, conn
}

// finish ends the command with status 0, and returns how the run ended.
func (b *box) finish() testnet.Result {
	b.t.Helper()
	b.control.Close()
	if b.filter != nil {
		b.process.Wait()
		return b.filter.stop(b.t)
	}
	return b.process.Wait()
}

// output runs a script that must succeed, and returns both its streams.
func (b *box) output(script string) string {
	b.t.Helper()
	result, _ := b.ask(order{Script: script})
	if result.Status != 0 {
		b.t.Errorf("%s\nended with status %d: %s\negressbox said: %s", script, result.Status, result.Output, b.process.Stderr())
	}
	return result.Output
}

func (b *box) wantOutput(script, want string) {
	b.t.Helper()
	if got := b.output(script); got != want {
		b.t.Errorf("%s\nwrote %q, want %q", script, got, want)
	}
}

func (b *box) wantText(script string, texts ...string) {
	b.t.Helper()
	wantAll(b.t, script, b.output(script), texts)
}

// wantFailure runs a script whose program must start, and then fail.
func (b *box) wantFailure(script string, texts ...string) {
	b.t.Helper()
	result, _ := b.ask(order{Script: script})
	if result.Status == 0 || result.Status == 126 || result.Status == 127 {
		b.t.Errorf("%s\nshould run and fail, but ended with status %d: %s", script, result.Status, result.Output)
	}
	wantAll(b.t, script, result.Output, texts)
}

func wantAll(t *testing.T, what, got string, texts []string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%s\ngave %q, without %q", what, got, text)
		}
	}
}

// Dial resolves and connects inside the sandbox, with no proxy.
func (b *box) Dial(network, address string) (net.Conn, error) {
	b.t.Helper()
	host, port, err := net.SplitHostPort(address)
	must(b.t, err)
	result, conn := b.ask(order{Network: network, Host: host, Port: port})
	if conn == nil {
		return nil, fmt.Errorf("dialling %s: %s", address, result.Output)
	}
	return conn, nil
}

func (b *box) mustDial(network, address string) net.Conn {
	b.t.Helper()
	conn, err := b.Dial(network, address)
	must(b.t, err)
	return conn
}

// tunnels are the ways in that carry any protocol.
var tunnels = []policy.Via{policy.ViaTransparent, policy.ViaConnect, policy.ViaSOCKS}

func (b *box) tunnel(via policy.Via, address string) (*net.TCPConn, error) {
	b.t.Helper()
	if via == policy.ViaTransparent {
		conn, err := b.Dial("tcp", address)
		stream, _ := conn.(*net.TCPConn)
		return stream, err
	}
	conn := b.mustDial("tcp", b.proxy.Host).(*net.TCPConn)
	if via == policy.ViaSOCKS {
		client, err := socks.FromURL(b.proxy, dialled{conn})
		must(b.t, err)
		_, err = client.Dial("tcp", address)
		return conn, err
	}
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address)
	response, err := http.ReadResponse(bufio.NewReader(byteByByte{conn}), &http.Request{Method: http.MethodConnect})
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("CONNECT %s: %s", address, response.Status)
	}
	return conn, err
}

func (b *box) mustTunnel(via policy.Via, address string) *net.TCPConn {
	b.t.Helper()
	conn, err := b.tunnel(via, address)
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", via, err, b.finish())
	}
	return conn
}

type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// byteByByte keeps a buffered reader from taking the tunnel's first bytes.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(space []byte) (int, error) { return r.Reader.Read(space[:1]) }

// converse sends text, ends its own direction, and returns all that comes back.
func converse(conn *net.TCPConn, text string) string {
	// A refusal may be a reset, which shows as an empty answer.
	_, _ = io.WriteString(conn, text)
	_ = conn.CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

// A way is a curl command that takes one way in.
type way struct {
	curl string
	// via is how a plain http URL is logged.
	via policy.Via
}

var (
	byVariables = way{"curl -sS --fail-with-body ", policy.ViaHTTP}
	byCapture   = way{byVariables.curl + "--noproxy '*' ", policy.ViaTransparent}
	byConnect   = way{byVariables.curl + "--proxytunnel ", policy.ViaConnect}
	bySOCKS     = way{byVariables.curl + `--proxy "$EGRESSBOX_SOCKS" `, policy.ViaSOCKS}
	// bySOCKSAddress looks the name up inside, and sends its synthetic address.
	bySOCKSAddress = way{byVariables.curl + `--socks5 "${EGRESSBOX_SOCKS#*//}" `, policy.ViaSOCKS}

	ways = []way{byVariables, byCapture, byConnect, bySOCKS, bySOCKSAddress}
)

var schemes = []string{"http://", "https://"}

func (b *box) wantReachable(host string) {
	b.t.Helper()
	for _, w := range b.ways {
		b.wantOutput(w.curl+"http://"+host+" https://"+host, testnet.Greeting+testnet.Greeting)
	}
}

func (b *box) wantUnreachable(host string) {
	b.t.Helper()
	for _, w := range b.ways {
		b.wantEachToFail(w, "http://"+host, "https://"+host)
	}
}

// wantEachToFail starts one curl for all the URLs.
func (b *box) wantEachToFail(w way, urls ...string) {
	b.t.Helper()
	script := w.curl + strings.Join(urls, " ")
	if result, _ := b.ask(order{Script: script}); strings.Count(result.Output, "curl: (") != len(urls) {
		b.t.Errorf("%s\nshould fail %d times:\n%s", script, len(urls), result.Output)
	}
}

// isDiagonal picks two of testnet.ForEach's four cases, which hold each user and each back end once.
func isDiagonal(u *testnet.User) bool {
	return (u.Account == testnet.Root) == (u.Backend == testnet.Bwrap)
}

func newUser(t *testing.T) *testnet.User { return testnet.NewUser(t, testnet.Ordinary) }

func literal6(h *testnet.Host) string { return "[" + h.IPv6.String() + "]" }

func auditEvents(t *testing.T, u *testnet.User) (events []policy.Event) {
	t.Helper()
	for line := range strings.Lines(u.ReadFile(u.AuditLog)) {
		var event policy.Event
		must(t, json.Unmarshal([]byte(line), &event))
		events = append(events, event)
	}
	return events
}

// wantLines fails unless egressbox wrote one line for each text, in order, and no other.
func wantLines(t *testing.T, result testnet.Result, texts ...string) {
	t.Helper()
	lines := strings.FieldsFunc(result.Stderr, func(char rune) bool { return char == '\n' })
	if len(lines) != len(texts) {
		t.Fatalf("want %d lines on standard error: %q\n%s", len(texts), texts, result)
	}
	for i, line := range lines {
		wantAll(t, "standard error", line, []string{"egressbox: ", texts[i]})
	}
}
