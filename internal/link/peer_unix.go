//go:build linux || darwin

package link

import (
	"errors"
	"fmt"
	"net"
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
