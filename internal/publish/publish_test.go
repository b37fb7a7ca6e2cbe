package publish

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type dialFunc func() (*net.TCPConn, error)

func (dial dialFunc) Dial(uint16) (*net.TCPConn, error) { return dial() }
func (dialFunc) Listening() ([]uint16, error)           { return nil, nil }

// start publishes a free port, and returns a way to connect to it.
func start(t *testing.T, inside dialFunc, notify func(string)) (*Publisher, func() *net.TCPConn) {
	p := must(Open([]config.PublishedPort{{Sandbox: 80}}, func(uint16) error { return nil }, notify))
	p.Start(inside, func(uint16) bool { return true })
	return p, func() *net.TCPConn {
		conn := must(net.DialTCP("tcp", nil, p.held[0].Addr().(*net.TCPAddr)))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	server := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer server.Close()
	check := testkit.NoLeaks(t)
	p, connect := start(t, func() (*net.TCPConn, error) { return net.DialTCP("tcp", nil, server.Addr().(*net.TCPAddr)) }, nil)

	answered, answering := connect(), must(server.AcceptTCP())
	defer answering.Close()
	must(io.WriteString(answering, "whole"))
	waiting, silent := connect(), must(server.AcceptTCP())
	defer silent.Close()
	if err := errors.Join(answering.CloseWrite(), waiting.CloseWrite()); err != nil {
		t.Fatal(err)
	}
	p.Close()
	check(4)

	if got, err := io.ReadAll(answered); string(got) != "whole" || err != nil {
		t.Errorf("a whole response: got %q, %v", got, err)
	}
	if _, err := io.ReadAll(waiting); err == nil || os.IsTimeout(err) {
		t.Error("a cut response: want a reset, got", err)
	}
}

func TestASlowClientGetsAllOfAResponseOrAReset(t *testing.T) {
	for _, outcome := range []string{"whole", "cut"} {
		t.Run(outcome, func(t *testing.T) {
			t.Parallel()
			server, notices := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})), make(chan string, 2)
			defer server.Close()
			p, connect := start(t, func() (*net.TCPConn, error) { return net.DialTCP("tcp", nil, server.Addr().(*net.TCPAddr)) },
				func(line string) { notices <- line })
			const size = 64 << 20 // more than the sockets hold
			slow, answering := connect(), must(server.AcceptTCP())
			go func() {
				defer answering.Close()
				_, _ = answering.Write(make([]byte, size))
			}()
			must(slow.Read(make([]byte, 1)))
			go p.Close()
			want := func(text string) {
				if got := <-notices; !strings.Contains(got, text) {
					t.Errorf("got %q, want %q", got, text)
				}
			}
			if want("waiting for a slow client"); outcome == "cut" {
				p.Abort()
				want("was cut")
			}
			if rest, err := io.Copy(io.Discard, slow); (err == nil) != (outcome == "whole") || err == nil && rest != size-1 {
				t.Errorf("got %d bytes and %v", rest, err)
			}
		})
	}
}

func TestAPanicCostsOneConnection(t *testing.T) {
	notices := make(chan string, 2)
	p, _ := start(t, func() (*net.TCPConn, error) { panic("on\npurpose") }, func(line string) { notices <- line })
	for range 2 {
		conn, err := net.Dial("tcp", p.held[0].Addr().String())
		if err == nil {
			_, err = io.ReadAll(conn)
			conn.Close()
		}
		if err == nil {
			t.Error("want a reset")
		}
	}
	p.Close()
	if got, want := <-notices, droppedConnection+` after an internal error: on\npurpose`; got != want || len(notices) > 0 {
		t.Errorf("got %q and %d more, want %q", got, len(notices), want)
	}
}
