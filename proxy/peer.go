package proxy

import (
	"errors"
	"net"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

var errTooLarge = errors.New("head too large")

// A peer is a connection, and the bytes that were read from it ahead of their use.
type peer struct {
	net.Conn
	pending []byte
}

func (p *peer) Read(space []byte) (int, error) {
	if len(p.pending) == 0 {
		return p.Conn.Read(space)
	}
	return copy(space, p.take(min(len(space), len(p.pending)))), nil
}

// NetConn lets a reset reach the socket.
func (p *peer) NetConn() net.Conn { return p.Conn }

func (p *peer) CloseWrite() error {
	relay.CloseWrite(p.Conn)
	return nil
}

// fill waits for more bytes.
func (p *peer) fill() (err error) {
	if len(p.pending) >= maxHeadSize {
		return errTooLarge
	}
	p.pending, err = relay.Append(p.pending, p.Conn)
	return err
}

func (p *peer) take(n int) []byte {
	taken := p.pending[:n:n]
	if p.pending = p.pending[n:]; len(p.pending) == 0 {
		p.pending = nil
	}
	return taken
}

// next waits for n bytes and takes them.
func (p *peer) next(n int) ([]byte, error) {
	for len(p.pending) < n {
		if err := p.fill(); err != nil {
			return nil, err
		}
	}
	return p.take(n), nil
}

// peekHead waits for a whole HTTP head, and leaves it pending.
func (p *peer) peekHead() ([]byte, error) {
	for searched := 0; ; {
		if length := sniff.HeadLength(p.pending, searched); length > maxHeadSize {
			return nil, errTooLarge
		} else if length > 0 {
			return p.pending[:length], nil
		}
		searched = len(p.pending)
		if err := p.fill(); err != nil {
			return nil, err
		}
	}
}

// classify waits until the protocol is known, and leaves its bytes pending.
func (p *peer) classify() (sniff.Protocol, error) {
	var classifier sniff.Classifier
	for fed := 0; ; {
		if protocol := classifier.Feed(p.pending[fed:]); protocol != sniff.Unknown {
			return protocol, nil
		}
		fed = len(p.pending)
		if err := p.fill(); err != nil {
			return sniff.Unknown, err
		}
	}
}

// A lookahead reads a peer's bytes and leaves them pending.
type lookahead struct {
	peer   *peer
	offset int
}

func (l *lookahead) Read(space []byte) (int, error) {
	if l.offset == len(l.peer.pending) {
		if err := l.peer.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(space, l.peer.pending[l.offset:])
	l.offset += n
	return n, nil
}
