package relay

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// An End is one connection of a relay, shared by the two directions.
//
// Linux reports a reset only once. If a write gets the report, the next read
// sees a plain end of stream, so the End remembers it for the reader.
type End struct {
	Conn io.ReadWriteCloser

	writing  sync.Mutex // held from the start of a write until its outcome is recorded
	wasReset bool

	resetsOnClose atomic.Bool // closing resets it, until it has had its whole stream
}

// Write writes to the connection.
func (e *End) Write(data []byte) (int, error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	n, err := e.Conn.Write(data)
	e.recordWriteError(err)
	return n, err
}

// recordWriteError passes over EPIPE, which follows a peer that had ended its stream properly.
func (e *End) recordWriteError(writeErr error) {
	if writeErr == nil {
		return
	}
	if errno, ok := errors.AsType[syscall.Errno](writeErr); ok && errno != syscall.EPIPE {
		e.wasReset = true
	}
}

// endedCleanly is asked once a read has met the end of the stream.
func (e *End) endedCleanly() bool {
	if !e.writing.TryLock() {
		// A write to a live peer may wait for ever. One to a dead peer is about to return.
		if !isDisconnected(Innermost(e.Conn)) {
			return true
		}
		e.writing.Lock()
	}
	defer e.writing.Unlock()
	return !e.wasReset
}

func newResettingEnd(conn io.ReadWriteCloser) *End {
	e := &End{Conn: conn}
	e.resetsOnClose.Store(true)
	ResetOnClose(conn)
	return e
}

func (e *End) closeWrite() {
	if e.resetsOnClose.Swap(false) {
		setLinger(e.Conn, -1)
	}
	CloseWrite(e.Conn)
}

func (e *End) close() {
	if e.resetsOnClose.Load() {
		Reset(e.Conn)
	} else {
		e.Conn.Close()
	}
}

// Innermost returns the connection under TLS, and under any other layer with a NetConn method.
func Innermost(conn io.Closer) io.Closer {
	for {
		layer, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			return conn
		}
		conn = layer.NetConn()
	}
}

// CloseWrite ends what conn sends. One that cannot be half-closed is closed.
func CloseWrite(conn io.Closer) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // The other direction meets the same failure.
		return
	}
	conn.Close()
}

// ResetOnClose makes conn's peer see a failure, whoever closes the socket.
func ResetOnClose(conn io.Closer) { setLinger(conn, 0) }

func setLinger(conn io.Closer, seconds int) {
	if tcp, ok := Innermost(conn).(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(seconds) // It fails only for a socket that is closed.
	}
}

// Reset closes conn so that its peer sees a failure and not an end of stream.
func Reset(conn io.Closer) {
	ResetOnClose(conn)
	Innermost(conn).Close() // First, so that TLS cannot send close_notify.
	conn.Close()
}
