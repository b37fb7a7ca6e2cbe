//go:build linux || darwin

package runlink

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

func checkPeer(conn *net.UnixConn, uid int) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer int
	var peerErr error
	err = raw.Control(func(fd uintptr) { peer, peerErr = peerUID(int(fd)) })
	if err = errors.Join(err, peerErr); err != nil {
		return err
	}
	if peer != uid {
		return fmt.Errorf("the other end of the socket runs as user %d, not %d", peer, uid)
	}
	return nil
}

// hasHungUp tells by a write of no bytes, which works while there is still something to read.
func hasHungUp(conn *net.UnixConn) (hungUp bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := syscall.Write(int(fd), nil)
			hungUp = err == syscall.EPIPE
		})
	}
	return hungUp
}
