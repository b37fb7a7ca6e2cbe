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
	// drainTimeout is how long a peer may take to accept what the other one sent
	// before it went away.
	drainTimeout = 30 * time.Second
)

type buffer = [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// A writeError tells a failure of the destination from one of the source.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// Join passes bytes both ways until both directions have ended, then closes a
// and b. The functions, which may be nil, hear of bytes as they are delivered.
// A connection that anyone closes before it has had its whole stream is reset.
func Join(a, b *End, fromA, fromB func(int64)) {
	a.BeginStream()
	b.BeginStream()
	defer a.close()
	defer b.close()
	var backward sync.WaitGroup
	backward.Go(func() { b.PassTo(a, fromB) })
	a.PassTo(b, fromA)
	backward.Wait()
}

// PassTo is one direction of [Join]. It hands on the end of e's stream as a
// half-close and its failure as a reset, so that a cut stream never looks
// complete. The caller closes both connections once both directions have returned.
func (e *End) PassTo(dst *End, delivered func(int64)) {
	count := func(n int64) {
		if n == 0 {
			return // A write failed outright.
		}
		e.spoke()
		if delivered != nil {
			delivered(n)
		}
	}
	var err error
	if socket := asSocket(e.Conn); socket != nil {
		err = socket.copyTo(dst, count)
	} else {
		err = copyStream(dst, e.Conn, count)
	}
	_, isWrite := errors.AsType[writeError](err)
	switch {
	case err == io.EOF && e.endedCleanly(): //nolint:errorlint // A wrapped EOF is a failure.
		dst.closeWrite()
	case errors.Is(err, net.ErrClosed):
		dst.close()
		e.close()
	case !isWrite:
		Reset(dst.Conn)
		e.close()
	default:
		// The other direction may still hold dst's answer, and ends by itself.
		ResetOnClose(dst.Conn)
		if conn, ok := e.Conn.(net.Conn); ok {
			_ = conn.SetWriteDeadline(time.Now().Add(drainTimeout))
		}
	}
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
		written, err := dst.Write(space[:n])
		if count(int64(written)); err != nil {
			return 0, writeError{err}
		}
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
