package proxy

import (
	"errors"
	"net"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

var errTooLarge = errors.New("head too large")

// A bufferedConn is a connection, and the bytes that were read from it ahead of their use.
type bufferedConn struct {
	net.Conn
	pending []byte
}

func (b *bufferedConn) Read(space []byte) (int, error) {
	if len(b.pending) == 0 {
		return b.Conn.Read(space)
	}
	return copy(space, b.take(min(len(space), len(b.pending)))), nil
}

// NetConn lets a reset reach the socket.
func (b *bufferedConn) NetConn() net.Conn { return b.Conn }

func (b *bufferedConn) CloseWrite() error {
	relay.CloseWrite(b.Conn)
	return nil
}

// fill waits for more bytes.
func (b *bufferedConn) fill() (err error) {
	if len(b.pending) >= maxHeadSize {
		return errTooLarge
	}
	b.pending, err = relay.Append(b.pending, b.Conn)
	return err
}

func (b *bufferedConn) take(n int) []byte {
	taken := b.pending[:n:n]
	if b.pending = b.pending[n:]; len(b.pending) == 0 {
		b.pending = nil
	}
	return taken
}

// next waits for n bytes and takes them.
func (b *bufferedConn) next(n int) ([]byte, error) {
	for len(b.pending) < n {
		if err := b.fill(); err != nil {
			return nil, err
		}
	}
	return b.take(n), nil
}

// peekHead waits for a whole HTTP head, and leaves it pending.
func (b *bufferedConn) peekHead() ([]byte, error) {
	for searched := 0; ; {
		if length := sniff.HeadLength(b.pending, searched); length > maxHeadSize {
			return nil, errTooLarge
		} else if length > 0 {
			return b.pending[:length], nil
		}
		searched = len(b.pending)
		if err := b.fill(); err != nil {
			return nil, err
		}
	}
}

// classify waits until the protocol is known, and leaves its bytes pending.
func (b *bufferedConn) classify() (sniff.Protocol, error) {
	var classifier sniff.Classifier
	for fed := 0; ; {
		if protocol := classifier.Feed(b.pending[fed:]); protocol != sniff.Unknown {
			return protocol, nil
		}
		fed = len(b.pending)
		if err := b.fill(); err != nil {
			return sniff.Unknown, err
		}
	}
}

// A lookahead reads a connection's bytes and leaves them pending.
type lookahead struct {
	conn   *bufferedConn
	offset int
}

func (l *lookahead) Read(space []byte) (int, error) {
	if l.offset == len(l.conn.pending) {
		if err := l.conn.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(space, l.conn.pending[l.offset:])
	l.offset += n
	return n, nil
}
