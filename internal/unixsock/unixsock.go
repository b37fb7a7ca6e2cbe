// Package unixsock joins one user's processes through a socket in a folder of that user's, however long its path.
package unixsock

import (
	"errors"
	"net"
	"os"
	"path/filepath"
)

// The least room that any system has for a socket's path.
const maxSocketPath = 103

// at calls open with an address of the socket that is short enough for the system.
func at[S any](path string, open func(*net.UnixAddr) (*S, error)) (*S, error) {
	if len(path) > maxSocketPath {
		alias, release, err := shortAlias(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		defer release()
		path = filepath.Join(alias, filepath.Base(path))
	}
	return open(&net.UnixAddr{Net: "unix", Name: path})
}

// Dial connects to a listener that runs as uid. It does not wait, even for one that has stalled.
func Dial(path string, uid int) (*net.UnixConn, error) {
	conn, err := at(path, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
	if err != nil {
		return nil, err
	}
	if err := CheckPeer(conn, uid); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Listen makes a socket that only its owner can use, and that the caller has to remove.
func Listen(path string) (*net.UnixListener, error) {
	listener, err := at(path, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // it would unlink the alias, which is gone by then
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
