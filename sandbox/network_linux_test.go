package sandbox

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// answerWithDestination tells each client where it was going. Nothing is
// dialled: the sandbox's namespace has no way out.
func answerWithDestination(listeners ...net.Listener) {
	for _, listener := range listeners {
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				fmt.Fprintln(conn, conn.LocalAddr())
				conn.Close()
			}
		}()
	}
}

func TestCaptureKeepsTheDestination(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		box, output := begin(t, shellPlan(`exec 2>/dev/null
			for to in 203.0.113.7/443 2001:db8::7/22 127.0.0.1/5432 ::1/5432 127.0.0.1/5433 203.0.113.7/53 127.0.0.1/1021; do
				cat </dev/tcp/$to || echo refused
			done
			echo >/dev/udp/203.0.113.7/443 || echo no UDP
			echo >/dev/udp/203.0.113.7/53 && echo DNS
			echo $HTTPS_PROXY $EGRESSBOX_SOCKS`),
			Options{Backend: backend, ProxyVariables: true, HostPorts: []bridge.PortRange{{First: 1000, Last: 5432}}})
		must(t, box.Network.CaptureErr)
		answerWithDestination(slices.Concat(box.Network.Captured, box.Network.DNSStreams, box.Network.Proxy)...)
		wantOutput(t, output, "203.0.113.7:443\n[2001:db8::7]:22\n127.0.0.1:5432\n[::1]:5432\nrefused\n203.0.113.7:53\n127.0.0.1:1021\n"+
			"no UDP\nDNS\nhttp://127.0.0.1:1021 socks5h://127.0.0.1:1021")
	})
}

func TestTheHostReachesAServerInside(t *testing.T) {
	testneed.Program(t, "/usr/bin/python3", "python3")
	eachBackend(t, func(t *testing.T, backend Backend) {
		box, output := begin(t, shellPlan(`python3 -uc 'if 1:
			import socket
			server = socket.create_server(("::1", 3000), family=socket.AF_INET6)
			print()
			server.accept()[0].sendall(b"inside")'`), Options{Backend: backend})
		_, err := io.ReadFull(output, make([]byte, 1))
		must(t, err)
		if ports, err := box.Network.Listening(); err != nil || !slices.Equal(ports, []uint16{3000}) {
			t.Errorf("listening on %v, %v", ports, err)
		}
		for _, port := range []uint16{3001, box.Network.ProxyAddr.Port()} {
			if _, err := box.Network.Dial(port); err == nil {
				t.Errorf("port %d answered", port)
			}
		}
		conn, err := box.Network.Dial(3000)
		must(t, err)
		defer conn.Close()
		wantOutput(t, conn, "inside")
	})
}
