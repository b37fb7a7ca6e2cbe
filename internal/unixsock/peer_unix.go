//go:build linux || darwin

package unixsock

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// CheckPeer fails unless the other end runs as uid.
func CheckPeer(conn *net.UnixConn, uid int) error {
	peer, err := ask(conn, peerUID)
	if err == nil && peer != uid {
		return fmt.Errorf("the other end of the socket runs as user %d, not %d", peer, uid)
	}
	return err
}

// PeerPID returns 0 if the process at the other end has no number here.
func PeerPID(conn *net.UnixConn) int {
	pid, _ := ask(conn, peerPID)
	return pid
}

func ask[Answer any](conn syscall.Conn, question func(fd int) (Answer, error)) (answer Answer, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return answer, err
	}
	closedErr := raw.Control(func(fd uintptr) { answer, err = question(int(fd)) })
	return answer, errors.Join(closedErr, err)
}

// HasHungUp tells by a write of no bytes, which works while there is still something to read.
func HasHungUp(conn *net.UnixConn) (hungUp bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := syscall.Write(int(fd), nil)
			hungUp = err == syscall.EPIPE
		})
	}
	return hungUp
}
