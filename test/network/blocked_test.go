//go:build linux

package network_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAHostThatIsNotAllowedSeesNothing(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) { otherHostsSeeNothing(t, underRun(t, u)) })
}

func otherHostsSeeNothing(t *testing.T, f frontEnd) {
	testneed.Program(t, "dig", "dnsutils")
	mux := site()
	mux.HandleFunc("/to/{host}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+r.PathValue("host"), http.StatusFound)
	})
	allowed, other := serve(t, mux).AddRecords(`@ TXT "a record"`), serve(t, mux).AddRecords(`@ TXT "a record"`)
	b := f.start("--allow", allowed.Name, "--allow", allowed.IPv4.String(), "--allow", literal6(allowed))
	urls := func(h *testnet.Host) []string {
		all := []string{"-L " + allowed.Name + "/to/" + h.Name, allowed.Name + "/to/" + h.IPv4.String()}
		for _, scheme := range schemes {
			all = append(all, scheme+h.Name, scheme+h.IPv4.String(), scheme+literal6(h))
		}
		return all
	}
	for _, w := range b.ways {
		b.wantOutput(w.curl+strings.Join(urls(allowed), " "), strings.Repeat(testnet.Greeting, len(urls(allowed))))
		b.wantEachToFail(w, urls(other)...)
	}

	// The filter answers in place of any server, so other.IPv4 gets no query either.
	for _, server := range []string{"", "+tcp", "@" + testnet.ResolverIPv4.String(), "+tcp @" + testnet.ResolverIPv6.String(), "@" + other.IPv6.String(), "+tcp @" + other.IPv4.String()} {
		dig := "dig +time=60 " + server
		kind, address := "A", synthetic
		if b.isBehindGateway() && strings.Contains(server, ":") {
			kind, address = "AAAA", "2001:2::" // To a gateway, that is another client.
		}
		b.wantText(fmt.Sprintf("%s +short %s %s %[2]s TXT", dig, allowed.Name, kind), address, "a record")
		if got := b.output(fmt.Sprintf("%s %s A %[2]s AAAA data.%[2]s TXT %[2]s MX %[2]s SRV", dig, other.Name)); strings.Count(got, "NXDOMAIN") != 5 {
			t.Errorf("%s should get NXDOMAIN for each type:\n%s", dig, got)
		}
	}
	for _, addr := range []netip.Addr{other.IPv4, other.IPv6, allowed.IPv4} {
		if _, err := io.WriteString(b.mustDial("udp", netip.AddrPortFrom(addr, 443).String()), "x"); !errors.Is(err, syscall.EPERM) && !b.isBehindGateway() {
			t.Errorf("UDP to %s should fail at once with EPERM, got %v", addr, err)
		}
	}
	wantLines(t, b.finish().WantStatus(0), other.Name, other.IPv4.String(), other.IPv6.String(), "data."+other.Name)
	other.WantUntouched()
	if seen := allowed.Seen(); seen.Datagrams > 0 {
		t.Errorf("UDP reached the allowed host: %+v", seen)
	}

	// Outside the sandbox the same datagram arrives.
	conn, err := net.Dial("udp", netip.AddrPortFrom(other.IPv4, 443).String())
	must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "x")
	other.WantReached()
}

func TestAnotherNameInsideATunnelMustBeAllowedToo(t *testing.T) {
	t.Parallel()
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) { namesInsideTunnelsAreChecked(t, underRun(t, u)) })
}

func namesInsideTunnelsAreChecked(t *testing.T, f frontEnd) {
	front, friend, other := testnet.NewHost(t).Web().HTTP(8080, site()), testnet.NewHost(t), testnet.NewHost(t)
	b := f.start("--allow", front.Name, "--allow", friend.Name)
	requests := func(name string) (all []string) {
		for _, w := range b.ways {
			if w == byVariables || w == bySOCKSAddress {
				continue
			}
			for _, url := range []string{"https://" + name, "http://" + name, "http://" + name + ":8080", "--http2-prior-knowledge http://" + name} {
				all = append(all, w.curl+"--connect-to ::"+front.Name+": "+url)
			}
		}
		return all
	}
	for _, request := range requests(other.Name) {
		b.wantFailure(request, "curl: (")
	}
	if seen := front.Seen(); len(seen.Requests) > 0 || slices.ContainsFunc(seen.Connections, func(c testnet.Connection) bool { return c.To.Port() != 80 && c.Bytes > 0 }) {
		t.Errorf("the other name reached the front end: %+v", seen)
	}
	for _, request := range requests(friend.Name) {
		b.wantOutput(request, testnet.Greeting)
	}

	front.Forget()
	var want []string
	if b.proxy != nil {
		b.wantOutput(byVariables.curl+"-H 'Host: "+other.Name+"' "+front.Name+"/replaced", testnet.Greeting)
		want = []string{"GET " + front.Name + "/replaced"}
	}
	for _, via := range b.tunnels {
		conn := b.mustTunnel(via, front.Address(80))
		answers := bufio.NewReader(conn)
		for i, name := range []string{front.Name, other.Name} {
			fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", name)
			if response, _ := readResponse(t, answers); response.StatusCode != []int{http.StatusOK, http.StatusForbidden}[i] {
				t.Errorf("%s: request %d, for %s, got %s", via, i+1, name, response.Status)
			}
		}
		want = append(want, "GET "+front.Name+"/")
	}
	if got := front.Seen().Requests; !slices.Equal(got, want) {
		t.Errorf("the front end got %q, want %q", got, want)
	}
	wantLines(t, b.finish().WantStatus(0).WantStderr("--allow "+other.Name), "blocked "+front.Address(443)+" (name_mismatch")
	other.WantUntouched()
}

func TestAnAllowedNameCannotLeadToThisMachine(t *testing.T) {
	t.Parallel()
	for _, addr := range []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback(), testnet.NearIPv4, testnet.NearIPv6} {
		t.Run(addr.String(), func(t *testing.T) {
			t.Parallel()
			host, u := testnet.NewHost(t).ResolveTo(addr), newUser(t)
			listener, err := net.Listen("tcp", netip.AddrPortFrom(addr, 0).String())
			must(t, err)
			var connections atomic.Int32
			server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: site(), ConnState: func(net.Conn, http.ConnState) { connections.Add(1) }}}
			server.Start()
			defer server.Close()
			address := host.Address(listener.Addr().(*net.TCPAddr).AddrPort().Port())

			b := start(t, u, "--allow", host.Name)
			for _, w := range ways {
				b.wantFailure(w.curl+address, "curl: (")
			}
			refused := b.finish()
			wantLines(t, refused, "blocked "+address+" (private_address: "+addr.String()+")")
			if connections.Load() > 0 {
				t.Error("the server on this machine was reached")
			}

			b = start(t, u, "--allow", host.Name, "--allow", advisedRule(t, refused))
			for _, w := range ways {
				b.wantOutput(w.curl+address, testnet.Greeting)
			}
		})
	}
}

func TestRulesHoldForPortsWildcardsAndRanges(t *testing.T) {
	t.Parallel()
	rulesHold(t, underRun(t, newUser(t)))
}

func rulesHold(t *testing.T, f frontEnd) {
	onePort, parent, inRange := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	child, deniedChild := parent.Subdomain("a.b"), parent.Subdomain("denied")
	inRange.ResolveTo(inRange.IPv4)
	f.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": ["*.%s", %q], "deniedDomains": ["%s/32"]}}`, parent.Name, inRange.Name, inRange.IPv4))
	b := f.start("--allow", onePort.Address(443), "--deny", deniedChild)
	for _, w := range b.ways {
		b.wantFailure(w.curl+onePort.Name, "curl: (")
		b.wantOutput(w.curl+"https://"+onePort.Name, testnet.Greeting)
	}
	for _, name := range []string{parent.Name, deniedChild, inRange.Name} {
		b.wantUnreachable(name)
	}
	parent.WantUntouched()
	b.wantReachable(child)
	port := ":80"
	if b.proxy == nil {
		port = "" // It is the look-up that is refused first.
	}
	wantLines(t, b.finish(), onePort.Address(80)+" (not_listed)", parent.Name+port+" (not_listed)", deniedChild+port+" (denylist)", inRange.Address(80)+" (denylist")
	if seen := slices.Concat(inRange.Seen().Connections, onePort.Seen().Connections); slices.ContainsFunc(seen, func(c testnet.Connection) bool {
		return c.To.Port() != 443 || c.To.Addr() == inRange.IPv4
	}) {
		t.Errorf("a blocked port or range was dialled: %v", seen)
	}
}

func TestNetworkOffAndOpen(t *testing.T) {
	t.Parallel()
	host, denied, u := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), newUser(t)
	u.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": [%q]}}`, host.Name))
	b := start(t, u, "--network", "off")
	b.wantUnreachable(host.Name)
	wantLines(t, b.finish(), host.Address(80)+" (network_off)")
	host.WantUntouched()

	b = start(t, newUser(t), "--network", "open", "--deny", denied.Name)
	b.wantReachable(host.Name)
	b.wantReachable(literal6(host))
	b.wantUnreachable(denied.Name)
	b.wantFailure(byVariables.curl+"-i "+testnet.NearIPv4.String(), "403", "private_address")
	wantLines(t, b.finish(), denied.Address(80)+" (denylist)", testnet.NearIPv4.String()+":80 (private_address")
	denied.WantUntouched()
}
