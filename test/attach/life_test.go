//go:build linux

package attach_test

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// probe sends a SYN, a datagram and a look-up of a name towards each address, and waits for no answer.
const probe = `
import socket, sys
name, *addresses = sys.argv[1:]
query = b"\0\0\1\0\0\1" + bytes(6) + b"".join(bytes([len(l)]) + l.encode() for l in name.split(".")) + b"\0\0\1\0\1"
for address in addresses:
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        for port in 53, 443:
            s = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind | socket.SOCK_NONBLOCK)
            try:
                s.connect_ex((address, port))
                s.send(query)
            except OSError: pass
`

func probeOf(host *testnet.Host, more ...any) string {
	return python(probe, append([]any{host.Name, host.IPv4, host.IPv6, testnet.ResolverIPv4, testnet.ResolverIPv6}, more...)...)
}

// wantOpen shows that a probe would be seen, by both families.
func wantOpen(t *testing.T, c *testattach.Container, host *testnet.Host) {
	t.Helper()
	wantReachable(c, host.IPv4.String(), "["+host.IPv6.String()+"]")
	host.Forget()
	c.Sh(probeOf(host)).WantStatus(0)
	if seen := host.Seen(); len(seen.Connections) != 4 || seen.Datagrams != 4 || len(seen.Queries) < 4 {
		t.Fatalf("with no filter, the far side saw only %+v", seen)
	}
	host.Forget()
}

// download reads from a server that has said something, and tells how the stream ends.
const download = `
import socket, sys
s = socket.create_connection((sys.argv[1], 9))
print(s.recv(100).decode(), flush=True)
try: print("ended cleanly", s.recv(100))
except OSError as error: print(error)
`

func withEndlessDownload(t *testing.T, host *testnet.Host) *testnet.Host {
	return host.TCP(9, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "begun")
		<-t.Context().Done()
	})
}

func TestAfterAKillNothingGetsOutUntilARestartTakesOver(t *testing.T) {
	forEach(t, testattach.Every, func(t *testing.T, r *testattach.Rig) {
		kept, dropped := withEndlessDownload(t, testnet.NewHost(t).Web()), testnet.NewHost(t).Web()
		if r.IsConnected {
			wantOpen(t, r.Client, kept)
		}
		filter := r.Attach("--allow", kept.Name, "--allow", dropped.Name)
		keptAt, droppedAt := addressOf(t, r.Client, kept), addressOf(t, r.Client, dropped)
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			// No look-up has told this process the address, on the second round.
			downloading := r.Client.Start(python(download, keptAt))
			downloading.WaitFor("begun")
			must(t, filter.Signal(signal))
			filter.Wait()
			downloading.Wait().WantStdout("Connection reset")

			kept.Forget()
			dropped.Forget()
			r.Client.Sh(probeOf(kept, keptAt)).WantStatus(0)
			wantRefused(r.Client, at(kept, keptAt))
			kept.WantUntouched()

			filter = r.Attach("--allow", kept.Name)
			wantReachable(r.Client, at(kept, keptAt))
			wantRefused(r.Client, at(dropped, droppedAt))
			filter.WaitFor("blocked " + dropped.Address(443))
			dropped.WantUntouched()
		}
		if now := addressOf(t, r.Client, kept); now != keptAt {
			t.Errorf("%s has moved from %s to %s", kept.Name, keptAt, now)
		}
	})
}

func TestAConnectionFromBeforeTheFilterCarriesNoMore(t *testing.T) {
	const talker = `
import socket, sys
conns = [socket.create_connection((address, 9)) for address in sys.argv[1:]]
for s in conns: s.sendall(b"a"); s.recv(1)
print("connected", flush=True)
input()
for s in conns: s.sendall(b"more")
print("sent", flush=True)
input()
`
	forEach(t, connected, func(t *testing.T, r *testattach.Rig) {
		conns := make(chan *net.TCPConn, 2)
		host := testnet.NewHost(t).TCP(9, func(conn *net.TCPConn) {
			conns <- conn
			testnet.Echo(conn)
		})
		client := r.Client.Start(python(talker, host.IPv4, host.IPv6))
		client.WaitFor("connected")
		r.Attach()
		// A server that speaks first must not make it pass for an inbound connection.
		fmt.Fprint(<-conns, "x")
		fmt.Fprint(<-conns, "x")
		host.Seen()
		fmt.Fprintln(client.Stdin)
		client.WaitFor("sent")
		if seen := host.Seen(); seen.Bytes != 2 {
			t.Errorf("want the 2 bytes from before, and got %+v", seen)
		}
	})
}

// stateOf is all of a network that attach could change.
func stateOf(t *testing.T, c *testattach.Container) string {
	testneed.Program(t, "nft", "nftables")
	// Link-local addresses come by themselves, a moment after their link.
	return c.Admin("(nft list ruleset; ip -br address show scope global; for family in -4 -6; do ip $family rule; ip $family route show table all; done) | grep -v 'fe80:\\|ff00:'")
}

func wantState(t *testing.T, c *testattach.Container, want string) {
	t.Helper()
	if got := stateOf(t, c); got != want {
		t.Errorf("the network was:\n%s\nand is now:\n%s", want, got)
	}
}

func TestRemoveRestoresAllAndTouchesNothingElse(t *testing.T) {
	forEach(t, testattach.Every, func(t *testing.T, r *testattach.Rig) {
		testneed.Program(t, "nft", "nftables")
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		r.Target.Admin(`ip route add blackhole 10.255.0.0/16; ip rule add fwmark 7 table 7
			nft 'add table inet engine; add chain inet engine out { type filter hook output priority 0; }; add rule inet engine out tcp dport 23 drop'`)
		before := stateOf(t, r.Target)
		r.Launch("--remove").Wait().WantStatus(0).WantStdout("there were no rules")

		filter := r.Attach("--allow", allowed.Name)
		during := stateOf(t, r.Target)
		for line := range strings.Lines(before) {
			if !strings.Contains(during, strings.TrimSpace(line)) {
				t.Errorf("attach has changed %q:\n%s", line, during)
			}
		}
		for _, flag := range []string{"--remove", "--network=open"} {
			r.Launch(flag).Wait().WantStatus(statusFailed).WantStderr("another egressbox attach")
		}
		wantReachable(r.Client, allowed.Name)
		wantRefused(r.Client, other.IPv4.String())
		stop(t, filter).WantStderr("--remove")

		r.Launch("--remove").Wait().WantStatus(0).WantStdout("no longer filtering")
		if wantState(t, r.Target, before); r.IsConnected {
			wantOpen(t, r.Client, other)
		}
	})
}

func wantOneError(t *testing.T, result testnet.Result, texts ...string) {
	t.Helper()
	if result.WantStatus(statusFailed).WantStderr(texts...); strings.Count(result.Stderr, "\n") != 1 || result.Stdout != "" {
		t.Errorf("want one line\n%s", result)
	}
}

func TestAFailureToStartIsOneErrorAndChangesNothing(t *testing.T) {
	forEach(t, only(testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		c, stranger := r.Target, testnet.NewUser(t, testnet.Ordinary)
		before := stateOf(t, c)
		const noRight = "NET_ADMIN"
		wantOneError(t, c.Sh("egressbox attach --self"), noRight)
		wantOneError(t, c.Sh("egressbox attach --self --remove"), noRight)
		wantOneError(t, c.Sh("egressbox attach --interface "+testattach.Bridge), noRight)
		wantOneError(t, stranger.Run("attach", "--pid", c.PID()), noRight)
		wantOneError(t, stranger.Run("attach", "--netns", "/proc/"+c.PID()+"/ns/net"), noRight)

		wantOneError(t, r.User.Run("attach", "--netns", "/proc/"+c.PID()+"/ns/mnt"), "not a network namespace")
		wantOneError(t, r.User.Run("attach", "--pid", "4194304"), "cannot find the process")
		wantOneError(t, r.User.Launch(c.CommandWith(",+net_admin", "egressbox", "attach", "--interface", "br9")).Wait(), `no interface "br9"`)
		wantOneError(t, r.User.Launch(c.CommandWith(",+net_admin", "egressbox", "attach", "--pid", c.PID())).Wait(), "--self")
		wantOneError(t, r.Launch("--webhook", "https://approver.test").Wait(), "needs a secret")
		r.User.WriteSettings("{")
		wantOneError(t, r.Launch().Wait(), r.User.SettingsFile)
		wantState(t, c, before)
	})
}

func TestAKernelThatLacksAPart(t *testing.T) {
	forEach(t, only(testattach.RootlessConnected), func(t *testing.T, r *testattach.Rig) {
		allowed, other, before := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), stateOf(t, r.Target)
		launch := func(part string) *testnet.Process {
			return r.User.Launch(r.User.Command("/proc/self/exe", "without-"+part, testnet.Binary(t), "attach", "--pid", r.Target.PID(), "--allow", allowed.Name))
		}
		wantOneError(t, launch("nftables").Wait(), "nf_tables")
		wantState(t, r.Target, before)

		launch("ipv6").WaitFor("filtering")
		wantReachable(r.Client, allowed.Name)
		r.Client.Sh(probeOf(other)).WantStatus(0)
		other.WantUntouched()
	})
}

func TestAProcessThatCouldGetRoundTheFilterIsRefused(t *testing.T) {
	forEach(t, only(testattach.Connected, testattach.RootlessConnected, testattach.Sidecar, testattach.Isolated), func(t *testing.T, r *testattach.Rig) {
		before := stateOf(t, r.Target)
		for _, capability := range []string{",+net_raw", ",+net_admin"} {
			app := r.User.Launch(r.Client.CommandWith(capability, "sh", "-c", "echo ready; read -r line"))
			app.WaitFor("ready")
			switch {
			case !r.IsConnected: // There is nothing to get round to.
				stop(t, r.Attach())
			case r.Way == testattach.Sidecar && capability == ",+net_raw": // It may not look at a process with other rights.
				stop(t, r.Attach()).WantStderr("a process with NET_RAW or NET_ADMIN gets round the filter")
				r.Launch("--remove").Wait().WantStatus(0)
			default:
				wantOneError(t, r.Launch().Wait(), fmt.Sprint("process ", app.Pid), "--cap-drop NET_RAW")
				wantState(t, r.Target, before)
			}
			must(t, app.Stdin.Close())
			app.Wait()
		}
		stop(t, r.Attach())
	})
}

func TestAttachEndsWithItsContainer(t *testing.T) {
	forEach(t, only(testattach.Connected, testattach.RootlessIsolated, testattach.Isolated), func(t *testing.T, r *testattach.Rig) {
		filter := r.Attach()
		must(t, r.Target.Holder.Kill())
		filter.Wait().WantStatus(0)
	})
}

func TestAttachPutsBackRulesThatSomebodyTakes(t *testing.T) {
	forEach(t, only(testattach.Connected, testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		testneed.Program(t, "nft", "nftables")
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		var address string
		for _, removal := range []string{"nft flush ruleset", `nft flush $(nft list tables | grep -v held)`} {
			filter := r.Attach("--allow", allowed.Name)
			if address == "" {
				address = addressOf(t, r.Client, allowed)
			}
			r.Target.Admin(removal)
			filter.WaitFor("is filtered again")
			r.Client.Sh(probeOf(other)).WantStatus(0)
			other.WantUntouched()
			// On the second round, only the names that were put back can tell this address.
			wantReachable(r.Client, at(allowed, address))
			must(t, filter.Signal(syscall.SIGTERM))
			filter.Wait().WantStatus(0)
		}
	})
}
