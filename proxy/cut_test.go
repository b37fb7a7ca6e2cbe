package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

const switched = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"

// In a raw stream only a reset tells a cut from an end.
func TestACutReachesTheOtherSideAsAReset(t *testing.T) {
	ask := func(target string) string { return get(target, "allowed.test", "Connection: Upgrade", "Upgrade: tcp") }
	for way, open := range map[string]func(*world) *wire{
		"tunnel":              func(w *world) *wire { return w.connect("allowed.test:81").send(ask("/")) },
		"upgrade":             func(w *world) *wire { return w.dial().send(ask("http://allowed.test/")) },
		"upgrade in a tunnel": func(w *world) *wire { return w.connect("allowed.test:80").send(ask("/")) },
	} {
		for _, cause := range []string{"client resets", "server resets", "revoked", "proxy closes", "client is killed", "client ends", "server ends"} {
			t.Run(way+"/"+cause, func(t *testing.T) {
				origin := listen(t)
				w := newWorld(t, origin.Addr().String())
				client := open(w)
				server := newWire(t, must(origin.Accept()))
				must(http.ReadRequest(server.reader))
				server.send(switched)
				client.expect(switched).send("x")
				server.expect("x")
				var cut, whole []*wire
				switch cause {
				case "client resets":
					relay.Reset(client.Conn)
					cut = []*wire{server}
				case "server resets":
					relay.Reset(server.Conn)
					cut = []*wire{client}
				case "revoked":
					w.setRules()
					w.proxy.Recheck()
					cut = []*wire{client, server}
				case "proxy closes":
					w.proxy.Close()
					cut = []*wire{client, server}
				case "client is killed":
					w.proxy.Abort()
					client.Close()
					cut = []*wire{server}
				case "client ends":
					client.Close()
					whole = []*wire{server}
				case "server ends":
					server.Close()
					whole = []*wire{client}
				}
				for _, side := range cut {
					if _, err := io.ReadAll(side); err == nil || os.IsTimeout(err) {
						t.Errorf("want a reset (client: %t), got %v", side == client, err)
					}
				}
				for _, side := range whole {
					_, err := io.ReadAll(side)
					equal(t, "error", err, nil)
				}
			})
		}
	}
}

func TestARequestsBodyEndsCleanlyOnlyIfWhole(t *testing.T) {
	const head = "POST http://allowed.test/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"
	for _, cause := range []string{"client leaves", "proxy closes", "whole"} {
		t.Run(cause, func(t *testing.T) {
			origin, notices := listen(t), make(chan string, 1)
			w := newWorld(t, origin.Addr().String(), func(_ *world, o *Options) { o.Notify = func(line string) { notices <- line } })
			client := w.dial().send(head)
			server := newWire(t, must(origin.Accept()))
			body := must(http.ReadRequest(server.reader)).Body
			must(body.Read(make([]byte, 1)))
			switch cause {
			case "client leaves":
				client.Close()
			case "proxy closes":
				w.proxy.Close()
				contains(t, <-notices, "an upload to allowed.test:80 was cut")
			case "whole":
				client.send("1\r\ny\r\n0\r\n\r\n").Close()
				equal(t, "the rest", string(must(io.ReadAll(body))), "y")
			}
			if _, err := io.ReadAll(server); (err == nil) != (cause == "whole") || os.IsTimeout(err) {
				t.Errorf("the connection ended with %v", err)
			}
		})
	}
}

func TestASwitchWaitsForTheRequestsBody(t *testing.T) {
	const head = "POST http://allowed.test/ HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 2\r\n\r\n"
	w := newWorld(t, httpOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		must(io.ReadAll(r.Body))
		switching(w, r)
	}))
	w.dial().send(head + "{}").expect(switched).ping()

	hasty := newWorld(t, tcpOrigin(t, func(conn net.Conn) {
		_, _ = (&bufferedConn{Conn: conn}).peekHead()
		fmt.Fprint(conn, switched)
		_, _ = io.Copy(io.Discard, conn)
	}))
	hasty.dial().send(head + "{").expect("HTTP/1.1 502")
}

// net/http lets a dial go on after its request was given up, so nothing else counts it.
func TestConnectionsToServersAreBounded(t *testing.T) {
	const limit = 4
	w := newWorld(t, httpOrigin(t, sayHost), func(_ *world, o *Options) { o.MaxConnections = limit })
	var last *flow
	for range limit + pools*maxPooled {
		var refused *refusal
		last, refused = w.proxy.newFlow(t.Context(), nil, policy.ViaHTTP, policy.Target{}, true)
		equal(t, "refusal", refused, nil)
	}
	c := w.dial()
	c.send(get("http://allowed.test/", "x")).wantStatus(http.StatusServiceUnavailable)
	w.wantReason(policy.ReasonLimit)
	last.end()
	c.send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK)
}
