package relay

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
)

func transfer(t *testing.T, fill byte) {
	t.Helper()
	client, server := joined(t)
	data, got := bytes.Repeat([]byte{fill}, 2<<20), make([]byte, 2<<20)
	go func() { _, _ = server.Write(data) }()
	if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, data) {
		t.Fatal("wrong bytes:", err)
	}
}

func awaitLent(t *testing.T, want int) {
	t.Helper()
	testkit.EventuallySucceeds(t, func() error {
		pipes.mu.Lock()
		defer pipes.mu.Unlock()
		if lent := pipes.open - len(pipes.free); lent != want {
			return fmt.Errorf("%d pipes are lent, want %d", lent, want)
		}
		return nil
	})
}

func TestIdleConnectionsHoldNoPipe(t *testing.T) {
	for range maxPipes + 1 {
		transfer(t, 'a')
	}
	awaitLent(t, 0)
}

func TestBytesLeftInAPipeReachNobodyElse(t *testing.T) {
	client, server := joined(t)
	go func() { _, _ = server.Write(make([]byte, 64<<20)) }()
	awaitLent(t, 1)
	Reset(client)
	awaitLent(t, 0)
	transfer(t, 'b')
}

// A redirected connection has another local address.
type redirected struct{ *net.TCPConn }

func (redirected) LocalAddr() net.Addr { return new(net.TCPAddr) }

func TestAnEmbeddedSocketIsSplicedAndReset(t *testing.T) {
	client, a := pair(t)
	b, server := pair(t)
	go Join(&End{Conn: redirected{a}}, &End{Conn: b}, nil, nil)
	go func() { _, _ = server.Write(make([]byte, 64<<20)) }()
	awaitLent(t, 1)
	Reset(server)
	if _, err := io.Copy(io.Discard, client); err == nil {
		t.Error("a cut stream passed for a whole one")
	}
	awaitLent(t, 0)
}

func TestBuffersServeWhenPipesRunOut(t *testing.T) {
	for held := pipes.get(); held != nil; held = pipes.get() {
		defer pipes.discard(held)
	}
	transfer(t, 'c')
}

func TestAStreamsEndClosesTheFreePipes(t *testing.T) {
	client, server := joined(t)
	go func() {
		_, _ = server.Write(make([]byte, 8<<20))
		server.Close()
	}()
	if _, err := io.Copy(io.Discard, client); err != nil {
		t.Fatal(err)
	}
	pipes.mu.Lock()
	defer pipes.mu.Unlock()
	if len(pipes.free) > 0 {
		t.Errorf("%d pipes are kept", len(pipes.free))
	}
}
