//go:build linux

package attach_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

// server echoes on TCP and UDP port 8080 of both families.
const server = `
import selectors, socket
streams = socket.create_server(("", 8080), family=socket.AF_INET6, dualstack_ipv6=True)
packets = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
packets.bind(("", 8080))
ready = selectors.DefaultSelector()
for s in streams, packets: ready.register(s, selectors.EVENT_READ)
print("listening", flush=True)
while True:
    if ready.select()[0][0].fileobj is packets:
        packets.sendto(*packets.recvfrom(100))
    else:
        with streams.accept()[0] as s: s.sendall(s.recv(100))
`

const caller = `
import socket, sys
for address in sys.argv[1:]:
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as s:
            s.settimeout(30)
            s.connect((address, 8080))
            s.send(b"hello")
            assert s.recv(100) == b"hello", (address, kind)
`

func TestInboundAndLocalTrafficPassUnjudged(t *testing.T) {
	forEach(t, testattach.Every, func(t *testing.T, r *testattach.Rig) {
		c := r.Client
		c.Start(python(server)).WaitFor("listening")
		filter := r.Attach("--log-stdout")
		c.Sh(python(caller, "127.0.0.1", "::1")).WantStatus(0)
		if r.IsConnected {
			call := python(caller, c.IPv4, c.IPv6)
			c.Sh(call).WantStatus(0)
			r.User.Exec("sh", "-c", call).WantStatus(0)
			if r.Way == testattach.Gateway {
				r.Target.Sh(call).WantStatus(0)
				r.Target.Plug().Sh(call).WantStatus(0)
			}
		}
		if lines := decisionsIn(t, stop(t, filter).Stdout); len(lines) > 0 {
			t.Errorf("it judged %+v", lines)
		}
	})
}

func TestALocalhostRuleReachesTheHost(t *testing.T) {
	forEach(t, only(testattach.Isolated, testattach.RootlessConnected), func(t *testing.T, r *testattach.Rig) {
		var ports []string
		for range 2 {
			local := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, testnet.Greeting) }))
			defer local.Close()
			ports = append(ports, local.URL[strings.LastIndex(local.URL, ":"):])
		}
		r.Attach("--allow", "localhost"+ports[0])
		for _, name := range []string{"localhost", policy.HostAlias} {
			wantReachable(r.Client, name+ports[0])
			wantRefused(r.Client, name+ports[1])
		}
	})
}

func TestTheRoutersOwnServersNeedARule(t *testing.T) {
	forEach(t, only(testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		r.Target.Start(python(server)).WaitFor("listening")
		router := netip.AddrPortFrom(r.Client.GatewayIPv4, 8080).String()
		ask := "echo hello | curl -sS telnet://" + router
		filter := r.Attach("--network", "open")
		r.Client.Sh(ask).WantAbsent("hello")
		stop(t, filter).WantStderr(": blocked " + router + " (private_address").WantStderr("egressbox: client 10.")

		r.Attach("--allow", router)
		r.Client.Sh(ask).WantStdout("hello")
	})
}

func TestAClientWithOnlyIPv6(t *testing.T) {
	forEach(t, only(testattach.Connected, testattach.Sidecar, testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		r.Client.Admin("ip -4 address flush dev eth0")
		r.Client.SetResolvConf("nameserver " + testnet.ResolverIPv6.String())
		if r.Way == testattach.Sidecar {
			allowed.ResolveTo(allowed.IPv6)
		}
		r.Attach("--allow", allowed.Name)
		wantReachable(r.Client, allowed.Name, "https://"+allowed.Name)
		wantRefused(r.Client, other.Name)
		wantRefused(r.Client, "["+other.IPv6.String()+"]")
		other.WantUntouched()
	})
}

func TestASearchListRaisesNoQuestionAndCountsAsNoBlock(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	forEach(t, only(testattach.Connected, testattach.Sidecar), func(t *testing.T, r *testattach.Rig) {
		for _, ndots := range []int{1, 5} {
			cluster, outside, denied := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
			web, hook := cluster.Subdomain("web.svc"), newWebhook(t, r, "deny")
			r.Client.SetResolvConf(nameserver + fmt.Sprintf("search default.svc.%s svc.%[1]s %[1]s\noptions ndots:%d\n", cluster.Name, ndots))
			filter := r.Attach("--log-stdout", "--webhook", hook.url, "--allow", web, "--allow", outside.Name, "--deny", denied.Name)
			wantReachable(r.Client, outside.Name, web)
			wantRefused(r.Client, denied.Name)
			r.Client.Sh(fmt.Sprintln(self, goLookup, outside.Name, "web", denied.Name)).WantStdout(outside.Name, " web\n").WantAbsent(denied.Name)
			// A container writes its own resolv.conf, so its list cannot loosen the name check.
			if r.Way == testattach.Sidecar {
				wantReachable(r.Client, "web", "https://web")
			} else {
				wantRefused(r.Client, "web")
			}

			for _, line := range decisionsIn(t, stop(t, filter).Stdout) {
				host := line.Host.String()
				if line.Reason == policy.ReasonNameMismatch && r.Way != testattach.Sidecar {
					continue
				}
				if want := map[string]policy.Decision{web: policy.Allowed, outside.Name: policy.Allowed, denied.Name: policy.Blocked}[host]; line.Decision != want {
					t.Errorf("ndots:%d: %+v", ndots, line)
				}
			}
			if asked := hook.questions(); len(asked) > 0 {
				t.Errorf("ndots:%d: it asked %q", ndots, asked)
			}
			if queries := cluster.Seen().Queries; slices.ContainsFunc(queries, func(q testnet.Query) bool { return q.Name != web }) {
				t.Errorf("ndots:%d: the resolver got %v", ndots, queries)
			}
			denied.WantUntouched()
		}
	})
}

func TestASidecarResolvesAShortRuleThroughThePodsList(t *testing.T) {
	forEach(t, only(testattach.Sidecar), func(t *testing.T, r *testattach.Rig) {
		cluster := testnet.NewHost(t).Web()
		cluster.Subdomain("web")
		db := cluster.Subdomain("db")
		r.Client.SetResolvConf(nameserver + "search " + cluster.Name + "\noptions ndots:5\n")
		r.Attach("--allow", "web", "--allow", "db", "--deny", db)
		wantReachable(r.Client, "web")
		wantRefused(r.Client, "db")
		if queries := testnet.QueriesContaining(t, db); len(queries) > 0 {
			t.Errorf("the resolver got %v", queries)
		}
	})
}

func TestAGatewayPicksAProfileBySource(t *testing.T) {
	forEach(t, only(testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		red, blue, stranger := r.Client, r.Target.Plug(), r.Target.Plug()
		forRed, forBlue := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		settings := func(blueIs string) string {
			return fmt.Sprintf(`{"profiles": {"r": %s, "b": %s}, "clients": {
				"red": {"addresses": [%q], "profile": "r"}, "blue": {"addresses": [%q], "profile": %q}}}`,
				allowing(forRed), allowing(forBlue), red.IPv4, blue.IPv4.String()+"/32", blueIs)
		}
		r.User.WriteSettings(settings("b"))
		filter := r.Attach("--log-stdout")
		for _, refused := range []struct {
			client *testattach.Container
			host   *testnet.Host
		}{{red, forBlue}, {blue, forRed}, {stranger, forRed}} {
			wantRefused(refused.client, refused.host.Name)
			refused.host.WantUntouched()
		}
		wantReachable(red, forRed.Name)
		wantReachable(blue, forBlue.Name)
		filter.WaitFor(`"via":"transparent","host":"` + forBlue.Name)

		r.User.WriteSettings(settings("r"))
		awaitReachable(t, blue, forRed)
		wantRefused(blue, forBlue.Name)

		nameOf := map[string]string{red.IPv4.String(): "red", blue.IPv4.String(): "blue", stranger.IPv4.String(): "unlisted"}
		seen := map[string]bool{}
		for _, line := range decisionsIn(t, stop(t, filter).Stdout) {
			peer := line.Peer.String()
			if seen[peer] = true; nameOf[peer] != line.Name || line.Name == "" {
				t.Errorf("%+v", line)
			}
		}
		if len(seen) != len(nameOf) {
			t.Errorf("the log has the peers %v", seen)
		}
	})
}

func TestAGatewaysClientsShareNoAnswerOrAddress(t *testing.T) {
	forEach(t, only(testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		first, second := r.Client, r.Target.Plug()
		allowed, asked, hook := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), newWebhook(t, r, "run", "deny")
		r.Attach("--allow", allowed.Name, "--webhook", hook.url)
		address := addressOf(t, first, allowed)
		wantReachable(first, at(allowed, address))
		wantRefused(second, at(allowed, address))
		second.Sh("dig -x " + address).WantStdout("NXDOMAIN")
		wantReachable(second, allowed.Name)

		wantReachable(first, asked.Name, asked.Name)
		wantRefused(second, asked.Name)
		wantReachable(first, asked.Name)
		if questions := hook.questions(); len(questions) != 2 || !strings.Contains(questions[0], first.IPv4.String()) || !strings.Contains(questions[1], second.IPv4.String()) {
			t.Errorf("want a question from each, and got %q", questions)
		}
	})
}
