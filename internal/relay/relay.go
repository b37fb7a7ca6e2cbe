// Package relay moves bytes between two connections. Between sockets it holds
// a buffer or a pipe only while bytes move, so an idle connection costs neither.
package relay

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	bufferSize = 32 << 10
	// idleBufferSize is what a reader that is not a socket holds while it waits.
	idleBufferSize = 2 << 10
	// lastWords is how long a peer may take to accept what the other one said
	// before it went away.
	lastWords = 30 * time.Second
)

type buffer = [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// A writeError tells a failure of the destination from one of the source.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// Join passes bytes both ways until both directions have ended, then closes a
// and b. The functions, which may be nil, hear of bytes as they are delivered.
func Join(a, b io.ReadWriteCloser, fromA, fromB func(int64)) {
	defer a.Close()
	defer b.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		Pass(a, b, fromB)
	}()
	Pass(b, a, fromA)
	<-done
}

// Pass is one direction of [Join]. It hands on the end of src as a half-close
// and its failure as a reset, so that a cut stream never looks complete. The
// caller closes both connections once both directions have returned.
func Pass(dst, src io.ReadWriteCloser, count func(int64)) {
	err := Copy(dst, src, count)
	if err == nil {
		CloseWrite(dst)
		return
	}
	if errors.Is(err, net.ErrClosed) {
		dst.Close()
		src.Close()
		return
	}
	if _, ok := errors.AsType[writeError](err); !ok {
		Reset(dst)
		src.Close()
		return
	}
	// The other direction may still hold dst's answer, and ends by itself.
	if conn, ok := src.(net.Conn); ok {
		_ = conn.SetWriteDeadline(time.Now().Add(lastWords))
	}
}

// Copy copies until src ends. count, if not nil, hears of each delivery.
func Copy(dst io.Writer, src io.Reader, count func(int64)) error {
	if count == nil {
		count = func(int64) {}
	}
	var err error
	if socket := asSocket(src); socket != nil {
		err = socket.copyTo(dst, count)
	} else {
		err = copyStream(dst, src, count)
	}
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		return nil
	}
	return err
}

// copyStream borrows a large buffer only after a read has filled the small one.
func copyStream(dst io.Writer, src io.Reader, count func(int64)) error {
	small := make([]byte, idleBufferSize)
	for {
		n, err := copyOnce(dst, src, small, count)
		if err == nil && n == len(small) {
			large := buffers.Get().(*buffer)
			for err == nil && n >= len(small) {
				n, err = copyOnce(dst, src, large[:], count)
			}
			buffers.Put(large)
		}
		if err != nil {
			return err
		}
	}
}

func copyOnce(dst io.Writer, src io.Reader, space []byte, count func(int64)) (int, error) {
	n, err := src.Read(space)
	if n > 0 {
		if _, err := dst.Write(space[:n]); err != nil {
			return 0, writeError{err}
		}
		count(int64(n))
	}
	return n, err
}

// Append waits for bytes from src and appends them to data.
func Append(data []byte, src io.Reader) ([]byte, error) {
	if socket := asSocket(src); socket != nil {
		return socket.appendTo(data)
	}
	space := make([]byte, idleBufferSize)
	n, err := io.ReadAtLeast(src, space, 1)
	return append(data, space[:n]...), err
}

// CloseWrite ends what conn sends. One that cannot be half-closed is closed.
func CloseWrite(conn io.Closer) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // The other direction meets the same failure.
		return
	}
	conn.Close()
}

// Reset closes conn so that its peer sees a failure and not an end of stream.
func Reset(conn io.Closer) {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	conn.Close()
}
