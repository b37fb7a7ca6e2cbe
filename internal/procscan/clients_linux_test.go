package procscan

import (
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// A client is a command, and the one host that it asks for.
type client struct{ command, host string }

// wantEachFound runs each client under a mark of its own. The separator is ; or &.
func wantEachFound(t *testing.T, separator string, clients ...client) {
	eachBackendAndUser(t, func(t *testing.T, backend sandbox.Backend) {
		refused := start(t, backend, "exec sleep 600 >/dev/null 2>&1").blockAll(t, func(b *box) {
			var running []*sandbox.Process
			said := must(os.Create(filepath.Join(t.TempDir(), "said")))
			defer said.Close()
			for i, c := range clients {
				running = append(running, must(b.Exec(sandbox.Command{
					Args: []string{"bash", "-c", c.command}, Dir: "/tmp", Env: []string{"PATH=/usr/bin:/bin"}, Mark: uint64(i + 1), Stdout: said, Stderr: said,
				})))
				if separator == ";" {
					running[i].Wait()
				}
			}
			for _, process := range running {
				process.Wait()
			}
			if output := must(os.ReadFile(said.Name())); len(output) > 0 {
				t.Errorf("the clients said: %s", output)
			}
		})
		for i, c := range clients {
			if got := slices.Compact(refused[uint64(i+1)]); !slices.Equal(got, []string{c.host}) {
				t.Errorf("%s was refused %q", c.command, got)
			}
		}
	})
}

// datagram sends a query as musl does, from a socket that is not connected unless prepare does so.
func datagram(family, prepare, server, label string) client {
	return client{fmt.Sprintf(`python3 -Sc 'from socket import *; s = socket(%s, SOCK_DGRAM); to = ("%s", 53); %s
s.sendto(b"id\1\0\0\1\0\0\0\0\0\0\%o%s\4test\0\0\1\0\1", to); assert s.recvfrom(512)[1][:2] == to'`, family, server, prepare, len(label), label), label + ".test"}
}

func TestEachKindOfClientIsFound(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	testneed.Program(t, "dig", "bind9-dnsutils")
	testneed.Program(t, "/usr/bin/python3", "python3")
	// Without -k, curl would miss its CA file and leave a captured connection before the proxy has seen it.
	wantEachFound(t, ";",
		client{"curl -s -x 127.0.0.1:1021 https://connect.test", "connect.test"},
		client{"curl -fs -x 127.0.0.1:1021 http://plain.test", "plain.test"},
		client{"curl -s -x socks5h://127.0.0.1:1021 https://socks.test", "socks.test"},
		client{"curl -ks https://203.0.113.7", "203.0.113.7"},
		client{"curl -ks 'https://[2001:db8::7]'", "2001:db8::7"},
		client{"curl -ks 'https://[::ffff:203.0.113.8]'", "203.0.113.8"},
		client{"getent ahosts glibc.test", "glibc.test"},
		client{goClient + " go.test.", "go.test"},
		client{"dig @203.0.113.53 udp4.test >/dev/null", "udp4.test"},
		client{"dig @2001:db8::53 udp6.test >/dev/null", "udp6.test"},
		client{"dig +tcp @203.0.113.53 tcp4.test >/dev/null", "tcp4.test"},
		client{"dig +tcp @2001:db8::53 tcp6.test >/dev/null", "tcp6.test"},
		datagram("AF_INET", "", "127.0.0.1", "musl"),
		datagram("AF_INET", "", "203.0.113.53", "musl4"),
		datagram("AF_INET6", "", "2001:db8::53", "musl6"),
		datagram("AF_INET6", "", "::ffff:203.0.113.53", "mapped"),
		datagram("AF_INET6", "s.connect(to)", "::ffff:203.0.113.53", "connected"),
		datagram("AF_INET", `s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"lo")`, "127.0.0.1", "device"),
	)
}

func TestJavaIsFound(t *testing.T) {
	testneed.Program(t, "/usr/bin/java", "default-jdk-headless")
	wantEachFound(t, ";", client{`echo 'class C { public static void main(String[] a) {
		try { new java.net.Socket("203.0.113.7", 443).getInputStream().read(); } catch (java.io.IOException reset) {}
	}}' >C.java; java C.java`, "203.0.113.7"})
}

func TestFiftyClientsAtOnceAreAllFound(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	var clients []client
	for i := range 50 {
		host := fmt.Sprintf("n%d.test", i)
		clients = append(clients, client{fmt.Sprintf("curl -s https://%s; curl -s -x 127.0.0.1:1021 https://%[1]s", host), host})
	}
	wantEachFound(t, "&", clients...)
}

// accept returns the origin of the script's next connection to the proxy port.
func (b *box) accept(t testing.TB) policy.Origin {
	conn := must(b.Network.Proxy[0].Accept())
	t.Cleanup(func() { conn.Close() })
	return policy.Origin{Client: relay.AddrPort(conn.RemoteAddr()), Server: relay.AddrPort(conn.LocalAddr())}
}

func TestASocketThatIsGoneHasNoInode(t *testing.T) {
	eachBackendAndUser(t, func(t *testing.T, backend sandbox.Backend) {
		b := start(t, backend, ": </dev/tcp/127.0.0.1/1021; exec 3</dev/tcp/127.0.0.1/1021; read <&3")
		closed, open := b.accept(t), b.accept(t)
		if mark, err := b.markOf(open); err != nil || mark != math.MaxUint64 {
			t.Errorf("the open socket has the mark %d, %v", mark, err)
		}
		for name, from := range map[string]policy.Origin{
			"closed":         closed,
			"a listener":     {Client: open.Server, Server: netip.MustParseAddrPort("127.0.0.1:9")},
			"other protocol": {Client: open.Client, Server: open.Server, Datagram: true},
			"two families":   {Client: open.Client, Server: netip.MustParseAddrPort("[::1]:1021")},
			"unknown":        {},
		} {
			if inode, err := b.Network.SocketInode(from.Client, from.Server, from.Datagram); err == nil {
				t.Errorf("%s: inode %d", name, inode)
			}
		}
		shared := must(bridge.Loopback())
		defer shared.Close()
		b.Network.Close()
		for _, network := range []*bridge.Network{shared, b.Network} {
			if inode, err := network.SocketInode(open.Client, open.Server, false); err == nil {
				t.Errorf("a shared or closed network has the inode %d", inode)
			}
		}
	})
}
