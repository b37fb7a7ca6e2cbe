package proxy

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

// inspect holds back the client's first bytes until the names in them have passed.
func (t *tunnel) inspect() {
	c := t.client
	protocol, err := t.classify()
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		c.reset()
	case protocol != sniff.TLS && protocol != sniff.HTTP:
		t.send()
	case t.dropped:
		c.failHandshake(errTooLarge)
	default:
		growStack()
		c.beginHandshake()
		if t.checkNames(protocol) {
			c.endHandshake()
			t.start((*tunnel).send) // Parsing has grown this goroutine's stack.
		}
	}
}

// classify passes bytes on for as long as their protocol is unknown.
func (t *tunnel) classify() (sniff.Protocol, error) {
	c := t.client
	var classifier sniff.Classifier
	for {
		if protocol := classifier.Feed(c.pending[t.passed:]); protocol != sniff.Unknown {
			return protocol, nil
		}
		if err := t.passUpTo(len(c.pending)); err != nil {
			return sniff.Unknown, err
		}
		if t.dropped || t.passed >= maxHeadSize {
			c.pending, t.passed, t.dropped = nil, 0, true
		}
		if err := c.fill(); err != nil {
			return sniff.Unknown, err
		}
	}
}

func (t *tunnel) passUpTo(end int) error {
	if end <= t.passed {
		return nil
	}
	n, err := t.remoteEnd.Write(t.client.pending[t.passed:end])
	t.flow.countSent(int64(n))
	t.passed = end
	return err
}

// checkNames reports whether the tunnel goes on. If not, it has dealt with the client.
func (t *tunnel) checkNames(protocol sniff.Protocol) bool {
	c := t.client
	authorities, isHTTP1, err := t.readNames(protocol)
	var refused *refusal
	switch {
	case limitBehind(err) != nil, isHangUp(err):
		c.failHandshake(err)
		return false
	case err != nil:
		refused = unreadableName(t.flow.target)
	case isHTTP1 && t.released != nil:
		if t.serveAsHTTP() {
			return false
		}
		refused = nameMismatch(t.flow.target, "the server spoke before the first request")
	}
	for i := 0; refused == nil && i < len(authorities); i++ {
		refused = t.flow.checkAuthority(t.route, authorities[i])
	}
	if refused == nil {
		return true
	}
	_ = t.flow.report(refused)
	if isHTTP1 {
		c.replyAndClose(refused.bytes())
	} else {
		c.reset()
	}
	return false
}

func (t *tunnel) readNames(protocol sniff.Protocol) (authorities []string, isHTTP1 bool, err error) {
	c := t.client
	ahead := &lookahead{conn: &c.bufferedConn}
	if protocol == sniff.TLS {
		name, err := sniff.ServerName(ahead)
		return []string{name}, false, err
	}
	data, err := c.peekHead()
	if err != nil {
		return nil, true, err
	}
	head, err := sniff.ParseHead(data)
	if len(head.Hosts) > 1 {
		err = sniff.ErrMalformed
	}
	if !head.IsHTTP2() {
		return head.Authorities(), true, err
	}
	authorities, err = sniff.HTTP2Authorities(ahead, func() error {
		// Between frames no handshake is open, and may idle as in any tunnel.
		c.endHandshake()
		if err := t.passUpTo(ahead.offset); err != nil {
			return err
		}
		c.take(ahead.offset)
		t.passed, ahead.offset = t.passed-ahead.offset, 0
		if len(c.pending) == 0 {
			if err := c.fill(); err != nil {
				return err
			}
		}
		c.beginHandshake()
		return nil
	})
	return authorities, false, err
}

// serveAsHTTP has each request checked, and not the first alone.
func (t *tunnel) serveAsHTTP() bool {
	if !t.taken.CompareAndSwap(false, true) {
		return false
	}
	_ = t.remote.SetReadDeadline(time.Unix(1, 0))
	<-t.released
	_ = t.remote.SetReadDeadline(time.Time{})
	t.remoteEnd.EndStream() // Each request's body is watched instead.
	p := t.flow.proxy
	s := &session{flow: t.flow, route: t.route, transport: p.newTransport()}
	if t.passed == 0 && len(t.remote.pending) == 0 {
		s.firstConn.Store(t.remote)
	} else {
		t.flow.countReceived(int64(len(t.remote.pending)))
		closeNow(t.remote.Conn) // It has seen part of a line.
	}
	t.client.endHandshake()
	s.serve(t.client, t.client)
	return true
}

func isHangUp(err error) bool {
	_, isErrno := errors.AsType[syscall.Errno](err)
	return isErrno || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed)
}
