package relay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func pair(t testing.TB) (near, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	if far, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	for _, conn := range []net.Conn{near, far} {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		t.Cleanup(func() { conn.Close() })
	}
	return near, far
}

// joined returns the outer ends of a relay.
func joined(t testing.TB) (client, server *net.TCPConn) {
	client, a := pair(t)
	b, server := pair(t)
	go Join(&End{Conn: a}, &End{Conn: b}, nil, nil)
	return client, server
}

// wrapped hides the socket, as TLS does.
type wrapped struct{ net.Conn }

func (w wrapped) CloseWrite() error { return w.Conn.(*net.TCPConn).CloseWrite() }

func TestJoinIsExactAndHalfCloses(t *testing.T) {
	data := make([]byte, 8<<20+1)
	rand.Read(data)
	for name, wrap := range map[string]func(*net.TCPConn) net.Conn{
		"sockets": func(conn *net.TCPConn) net.Conn { return conn },
		"streams": func(conn *net.TCPConn) net.Conn { return wrapped{conn} },
	} {
		t.Run(name, func(t *testing.T) {
			client, a := pair(t)
			b, server := pair(t)
			go func() {
				_, _ = client.Write(data)
				CloseWrite(client)
			}()
			go func() {
				got, _ := io.ReadAll(server)
				_, _ = server.Write(got[1:])
				server.Close()
			}()
			answer := make(chan []byte)
			go func() {
				got, _ := io.ReadAll(client)
				answer <- got
			}()
			var sent, received atomic.Int64
			Join(&End{Conn: wrap(a)}, &End{Conn: wrap(b)}, func(n int64) { sent.Add(n) }, func(n int64) { received.Add(n) })
			if !bytes.Equal(<-answer, data[1:]) || sent.Load() != 8<<20+1 || received.Load() != 8<<20 {
				t.Errorf("wrong bytes, or wrong counts: %d and %d", sent.Load(), received.Load())
			}
		})
	}
}

func TestResetIsPassedOn(t *testing.T) {
	client, server := joined(t)
	Reset(server)
	wantReset(t, client)
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); err == nil || os.IsTimeout(err) {
		t.Error("want a reset, got", err)
	}
}

func TestAResetThatAWriteMetIsPassedOn(t *testing.T) {
	client, a := pair(t)
	b, server := pair(t)
	far := &End{Conn: b}
	Reset(server)
	for err := error(nil); err == nil; {
		_, err = far.Write([]byte("x"))
	}
	far.PassTo(&End{Conn: a}, nil)
	wantReset(t, client)
}

func TestAHalfCloseDoesNotWaitForAStalledWrite(t *testing.T) {
	client, a := pair(t)
	b, server := pair(t)
	far := &End{Conn: b}
	far.writing.Lock()
	defer far.writing.Unlock()
	CloseWrite(server)
	far.PassTo(&End{Conn: a}, nil)
	if _, err := io.ReadAll(client); err != nil {
		t.Error(err)
	}
}

func TestAPeerThatWasGivenUpOnIsReset(t *testing.T) {
	client, a := pair(t)
	b, server := pair(t)
	_, _ = server.Write([]byte("never delivered"))
	_ = a.SetWriteDeadline(time.Unix(1, 0))
	(&End{Conn: b}).PassTo(&End{Conn: a}, nil)
	a.Close()
	wantReset(t, client)
}

func TestAppend(t *testing.T) {
	near, far := pair(t)
	_, _ = near.Write([]byte("b"))
	near.Close()
	data, err := Append([]byte("a"), far)
	if _, end := Append(data, far); string(data) != "ab" || err != nil || end != io.EOF { //nolint:errorlint // It must be EOF itself.
		t.Errorf("got %q, %v, then %v", data, err, end)
	}
}

func BenchmarkJoin(b *testing.B) {
	client, server := joined(b)
	out, in := make([]byte, 1<<20), make([]byte, 1<<20)
	go func() {
		for err := error(nil); err == nil; {
			_, err = server.Write(out)
		}
	}()
	b.SetBytes(int64(len(in)))
	for b.Loop() {
		if _, err := io.ReadFull(client, in); err != nil {
			b.Fatal(err)
		}
	}
}
