//go:build linux

package approvals_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const statusBlocked = 123

// sendUDP returns a command that sends the bytes of a Python expression, and succeeds if they are refused at once.
func sendUDP(host string, port int, payload string) string {
	return fmt.Sprintf(`python3 -IS -c 'import socket, sys
family, _, _, _, to = socket.getaddrinfo("%s", %d)[0]
try: socket.socket(family, socket.SOCK_DGRAM).sendto(%s, to)
except PermissionError: sys.exit(0)
sys.exit(1)'`, host, port, payload)
}

const plainDatagram, quicInitial = `b"secret"`, `b"\xc3" + bytes(1199)`

// blocksIn returns a report's blocks as "host:port reason count".
func blocksIn(t *testing.T, text string) string {
	t.Helper()
	var rows []string
	for _, row := range decode[report.Report](t, text).Blocked {
		rows = append(rows, fmt.Sprintf("%s:%d %s %d", row.Host, row.Port, row.Reason, row.Count))
	}
	return strings.Join(rows, ", ")
}

func wantBlocks(t *testing.T, text, want string) {
	t.Helper()
	if got := blocksIn(t, text); got != want {
		t.Errorf("the report has the blocks %q, want %q", got, want)
	}
}

func TestLookUpThatIsNeverAllowedIsABlock(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "dig", "dnsutils")
	u, wanted, hook := newUser(t), testnet.NewHost(t).Web(), startReceiver(t)
	u.WriteSettings(fmt.Sprintf(`{"approvals": {"webhook": {"url": %q}}}`, hook.url))
	s := startServe(t, u, anyPort)

	u.Run("run", "--fail-on-block", "--", "sh", "-c", `getent ahostsv4 $(seq -f chunk%g.exfil.test 1500) >/dev/null`).
		WantStatus(statusBlocked).WantStderr("blocked chunk1.exfil.test (not_listed: only looked up)")
	if count := strings.Count(u.Run("log", "--blocked").WantStatus(0).Stdout, ".exfil.test"); count != 1500 {
		t.Errorf("the log has %d blocks", count)
	}
	contains(t, s.metrics(), `egressbox_requests_total{decision="blocked",via="dns"} 1500`+"\n", `egressbox_blocked_total{domain="other",reason="not_listed"} 500`+"\n")
	if leaked := testnet.QueriesContaining(t, "exfil"); len(leaked) > 0 {
		t.Errorf("the resolver saw %v", leaked[0])
	}
	u.Run("run", "--fail-on-block", "--", "dig", "TXT", "data.exfil.test").WantStatus(statusBlocked).WantStderr("blocked data.exfil.test (not_listed: TXT records)")
	hook.wantNoMore()

	t.Log("a name that is then allowed is none, and one that is then declined is one")
	b := startBox(t, u, "--fail-on-block")
	wait := b.begin(captured + wanted.Name)
	hook.next().answer(approvals.Once)
	b.finishes(wait)
	b.succeeds("getent hosts " + wanted.Name)
	b.succeeds("getent hosts saved.test")
	u.Run("allow", "saved.test").WantStatus(0)
	b.succeeds("while getent hosts saved.test >/dev/null; do :; done") // Once allowed, it turns out not to exist.
	b.end()
	declined := u.Start("run", "--report", u.Path("~/declined.json"), "--", "sh", "-c", captured+wanted.Name)
	hook.next().answer(approvals.Deny)
	declined.Wait().WantFailure()
	wantBlocks(t, u.ReadFile("~/declined.json"), wanted.Address(80)+" declined 1")
}

func TestLateBlockBelongsToItsCommand(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	u, listed := newUser(t), testnet.NewHost(t)
	u.WriteSettings(fmt.Sprintf(`{"approvals": {"webhook": {"url": %q}}}`, startReceiver(t).url))
	u.Run("start", "--name", "work", "--allow", listed.Name).WantStatus(0)
	defer u.Run("stop", "work")
	exec := func(name, script string) *testnet.Process {
		return u.Start("exec", "--fail-on-block", "--report", u.Path("~/"+name+".json"), "work", "-c", script)
	}
	slow := exec("slow", "getent hosts slow.test; echo looked up; cat")
	slow.WaitFor("looked up")
	exec("innocent", "getent hosts "+listed.Name).Wait().WantStatus(0)
	exec("quick", "getent hosts quick.test").Wait().WantStatus(statusBlocked).WantAbsent("slow.test")
	slow.Stdin.Close()
	slow.Wait().WantStatus(statusBlocked)
	exec("udp", sendUDP(listed.Name, 443, quicInitial)).Wait().WantStatus(statusBlocked)
	for name, want := range map[string]string{"slow": "slow.test:0 not_listed 1", "quick": "quick.test:0 not_listed 1", "udp": listed.Address(443) + " not_tcp 1"} {
		wantBlocks(t, u.ReadFile("~/"+name+".json"), want)
	}
}

func TestRefusedDatagramIsABlock(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	testneed.Program(t, "curl", "curl")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		listed, web := testnet.NewHost(t), testnet.NewHost(t).Web()
		run := func(steps ...string) testnet.Result {
			return u.Run("run", "--fail-on-block", "--report", u.Path("~/report.json"), "--allow", listed.Name, "--allow", web.Name, "--", "sh", "-ec", strings.Join(steps, "\n"))
		}
		run(sendUDP(listed.Name, 123, plainDatagram), sendUDP(listed.IPv6.String(), 9, plainDatagram), sendUDP(listed.Name, 8443, quicInitial)).
			WantStatus(statusBlocked).WantStderr("blocked " + listed.Address(123) + " (not_tcp)").WantStderr("; only TCP")
		wantBlocks(t, u.ReadFile("~/report.json"), fmt.Sprintf("%s:9 not_tcp 1, %s not_tcp 1, %s not_tcp 1", listed.IPv6, listed.Address(123), listed.Address(8443)))
		contains(t, u.ReadFile(u.AuditLog), fmt.Sprintf(`"via":"udp","host":%q,"port":123,"decision":"blocked"`, listed.Name))
		if seen := listed.Seen(); seen.Datagrams > 0 {
			t.Errorf("%d datagrams arrived", seen.Datagrams)
		}

		t.Log("QUIC before its fallback, and beside a connection")
		run(sendUDP(web.Name, 443, quicInitial), captured+"https://"+web.Name, sendUDP(web.Name, 443, quicInitial)).WantStatus(0).WantAbsent("blocked")
		contains(t, u.ReadFile(u.AuditLog), fmt.Sprintf(`"via":"udp","host":%q,"port":443,"decision":"deferred"`, web.Name))
	})
}

func TestFloodOfDatagramsIsCounted(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	u, host := newUser(t), testnet.NewHost(t)
	s := startServe(t, u, anyPort)
	u.WriteFile("flood.py", fmt.Sprintf(`import socket
out = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(20000):
    try: out.sendto(b"x", ("%s", 9))
    except PermissionError: pass
`, host.IPv4))
	u.Run("run", "--fail-on-block", "--", "python3", "-IS", "flood.py").WantStatus(statusBlocked)
	series := fmt.Sprintf(`egressbox_blocked_total{domain="%s",reason="not_tcp"} `, host.IPv4)
	exposed := s.metrics()
	if contains(t, exposed, series); !strings.Contains(exposed, series+"20000\n") && strings.Contains(exposed, `{domain="other",reason="limit"} 0`) {
		t.Errorf("datagrams were lost in silence:\n%s", exposed)
	}
	host.WantUntouched()

	const associate = `import socket
proxy = socket.create_connection(("127.0.0.1", 1021))
for message in b"\5\1\0", b"\5\3\0\1" + bytes(6): proxy.send(message); proxy.recv(10)`
	u.Run("run", "--fail-on-block", "--", "python3", "-ISc", associate).WantStatus(statusBlocked).WantStderr("not_tcp: SOCKS5 UDP ASSOCIATE")
}

func TestOpenNetworkShowsWhatTheListWouldBlock(t *testing.T) {
	t.Parallel()
	u, listed, unlisted := newUser(t), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	s := startServe(t, u, anyPort)
	script := captured + "https://" + listed.Name + " && " + proxied + listed.Name + " && " + captured + unlisted.Name + " && ! getent ahostsv4 only.looked.up.test"
	for _, file := range []string{"~/report.json", "~/report.md"} {
		u.Run("run", "--network", "open", "--allow", listed.Address(443), "--fail-on-block", "--report", u.Path(file), "--", "sh", "-c", script).WantStatus(0)
	}
	rows := map[string]int{}
	for _, row := range decode[report.Report](t, u.ReadFile("~/report.json")).Unlisted {
		rows[fmt.Sprintf("%s:%d", row.Host, row.Port)] = row.Count
	}
	if len(rows) != 3 || rows[listed.Address(80)] != 1 || rows[unlisted.Address(80)] != 1 || rows["only.looked.up.test:0"] != 1 {
		t.Errorf("the report has as unlisted %v", rows)
	}
	contains(t, u.ReadFile("~/report.md"), "| Unlisted", "| `only.looked.up.test` | 1 |")
	contains(t, s.metrics(), fmt.Sprintf("egressbox_unlisted_total{domain=%q} 2\n", listed.Name), fmt.Sprintf("egressbox_unlisted_total{domain=%q} 4\n", unlisted.Name))
	contains(t, s.call(200, "GET", "/v1/activity", ""), `"blocked":[]`, fmt.Sprintf(`"unlisted":[{"host":%q`, unlisted.Name), `"unlistedTotal":3`)
}
