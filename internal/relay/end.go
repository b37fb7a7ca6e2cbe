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
	// Killed, if set, closes before the peer is killed. Its kernel then ends the
	// stream as if it were whole, so from then on an end counts as a failure.
	Killed <-chan struct{}

	writing  sync.Mutex // held from the start of a write until its outcome is recorded
	wasReset bool

	resetsOnClose atomic.Bool // closing resets it, until it has had its whole stream

	hasSpoken  atomic.Bool
	unanswered atomic.Int64 // bytes written to it since it last sent any
}

// maxChatter is more than a client's acknowledgements and pings come to.
const maxChatter = 4 << 10

// IsWriting reports whether bytes are waiting for the peer to take them.
func (e *End) IsWriting() bool {
	if !e.writing.TryLock() {
		return true
	}
	e.writing.Unlock()
	return false
}

// IsMidUpload tells a server that is being sent something from one that is idle
// or answering. The bytes may be encrypted, so it goes by who spoke last.
func (e *End) IsMidUpload() bool {
	unanswered := e.unanswered.Load()
	return e.resetsOnClose.Load() && (unanswered > maxChatter || unanswered > 0 && !e.hasSpoken.Load() || e.IsWriting())
}

func (e *End) spoke() {
	e.hasSpoken.Store(true)
	e.unanswered.Store(0)
}

// Write writes to the connection.
func (e *End) Write(data []byte) (int, error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	e.unanswered.Add(int64(len(data)))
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
	select {
	case <-e.Killed:
		return false
	default:
	}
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

// BeginStream has the connection reset if it is closed before it has had its
// whole stream. The kernel sees to that, so it holds when this process is killed.
func (e *End) BeginStream() {
	e.resetsOnClose.Store(true)
	ResetOnClose(e.Conn)
}

// EndStream undoes [End.BeginStream], so that closing discards nothing.
func (e *End) EndStream() {
	if e.resetsOnClose.Swap(false) {
		FlushOnClose(e.Conn)
	}
}

func (e *End) closeWrite() {
	e.EndStream()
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

// FlushOnClose undoes [ResetOnClose].
func FlushOnClose(conn io.Closer) { setLinger(conn, -1) }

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
