package runlink

import (
	"errors"
	"net"
	"os"
	"path/filepath"
)

const (
	socketName = "serve.sock"
	// The least room that any system has for a socket's path.
	maxSocketPath = 103
)

// A duplexConn carries one link. Its writing half closes by itself.
type duplexConn interface {
	net.Conn
	CloseWrite() error
}

// atSocket calls open with an address of the socket that is short enough for the system.
func atSocket[S any](stateDir string, open func(*net.UnixAddr) (*S, error)) (*S, error) {
	if len(filepath.Join(stateDir, socketName)) > maxSocketPath {
		alias, release, err := shortAlias(stateDir)
		if err != nil {
			return nil, err
		}
		defer release()
		stateDir = alias
	}
	return open(&net.UnixAddr{Net: "unix", Name: filepath.Join(stateDir, socketName)})
}

// dial connects to a serve that runs as uid. It does not wait, even for one that has stalled.
func dial(stateDir string, uid int) (*net.UnixConn, error) {
	conn, err := atSocket(stateDir, func(at *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, at) })
	if err != nil {
		return nil, err
	}
	if err := checkPeer(conn, uid); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func listen(stateDir string) (*net.UnixListener, error) {
	listener, err := atSocket(stateDir, func(at *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", at) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // it would unlink the alias, which is gone by then
	if err := os.Chmod(filepath.Join(stateDir, socketName), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
