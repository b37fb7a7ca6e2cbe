package runlink

import (
	"errors"
	"net"

	"github.com/egressbox/egressbox/approvals"
)

// Join links a sandbox that lives in serve's own process. It takes no descriptor.
func (h *Hub) Join(sandbox approvals.Sandbox) *Client {
	connect := func() (duplexConn, error) {
		clientIn, hubOut := net.Pipe()
		hubIn, clientOut := net.Pipe()
		if !h.admit(pipeConn{hubOut, hubIn}) {
			return nil, net.ErrClosed
		}
		return pipeConn{clientOut, clientIn}, nil
	}
	return newClient(sandbox, connect, func() bool { return !h.closed.Load() && h.observer.Connected() })
}

// A pipeConn has a pipe for each direction, because one pipe cannot be half closed.
type pipeConn struct {
	net.Conn
	in net.Conn
}

func (p pipeConn) Read(data []byte) (int, error) { return p.in.Read(data) }
func (p pipeConn) CloseWrite() error             { return p.Conn.Close() }
func (p pipeConn) Close() error                  { return errors.Join(p.Conn.Close(), p.in.Close()) }
