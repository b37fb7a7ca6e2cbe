package runlink

import (
	"net"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/unixsock"
)

const socketName = "serve.sock"

// A duplexConn carries one link. Its writing half closes by itself.
type duplexConn interface {
	net.Conn
	CloseWrite() error
}

func dial(stateDir string, uid int) (*net.UnixConn, error) {
	return unixsock.Dial(filepath.Join(stateDir, socketName), uid)
}
