//go:build unix

package relay

import (
	"io"
	"net"
	"syscall"
)

// A socket reads a descriptor directly, so that it can wait without a buffer.
type socket struct {
	raw     syscall.RawConn
	spliced bool
	// The outcome of the last read.
	buffer *buffer
	n      int
	err    error
}

// A tcpSocket is a *net.TCPConn, or a type that embeds one to give it another address.
// Such a type cannot hold bytes of its own, since io.Copy too would go round its Read.
type tcpSocket interface {
	syscall.Conn
	io.WriterTo
	MultipathTCP() (bool, error)
}

// rawConn takes no other wrapper: it may hold bytes of its own.
func rawConn(conn any) syscall.RawConn {
	var raw syscall.RawConn
	switch conn := conn.(type) {
	case tcpSocket:
		raw, _ = conn.SyscallConn()
	case *net.UnixConn:
		raw, _ = conn.SyscallConn()
	}
	return raw
}

func isDisconnected(conn io.Closer) (gone bool) {
	if raw := rawConn(conn); raw != nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a socket that we closed.
			_, err := syscall.Getpeername(int(fd))
			gone = err != nil
		})
	}
	return gone
}

func asSocket(src io.Reader) *socket {
	if raw := rawConn(src); raw != nil {
		return &socket{raw: raw}
	}
	return nil
}

func (s *socket) tryRead(fd uintptr) bool {
	s.buffer = buffers.Get().(*buffer)
	for s.err = syscall.EINTR; s.err == syscall.EINTR; { //nolint:errorlint // A bare errno.
		s.n, s.err = syscall.Read(int(fd), s.buffer[:])
	}
	if s.n <= 0 {
		s.release()
	}
	return s.err != syscall.EAGAIN //nolint:errorlint // A bare errno.
}

func (s *socket) release() {
	buffers.Put(s.buffer)
	s.buffer = nil
}

// outcome is nil if the last read, whose wait gave waitErr, brought bytes.
func (s *socket) outcome(waitErr error) error {
	switch {
	case waitErr != nil:
		return waitErr
	case s.err != nil:
		return s.err
	case s.n == 0:
		return io.EOF
	}
	return nil
}

func (s *socket) appendTo(data []byte) ([]byte, error) {
	if err := s.outcome(s.raw.Read(s.tryRead)); err != nil {
		return data, err
	}
	defer s.release()
	return append(data, s.buffer[:s.n]...), nil
}

// copyTo uses a buffer for small messages, where that is cheaper than a pipe.
func (s *socket) copyTo(dst *End, count func(int64)) error {
	defer s.releasePipes()
	tryRead := s.tryRead
	for {
		if err := s.outcome(s.raw.Read(tryRead)); err != nil {
			return err
		}
		written, err := dst.Write(s.buffer[:s.n])
		s.release()
		if count(int64(written)); err != nil {
			return writeError{err}
		}
		if s.n == bufferSize {
			s.spliced = true
			if err := s.spliceTo(dst, count); err != nil {
				return err
			}
		}
	}
}
