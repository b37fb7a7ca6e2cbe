//go:build unix

package proxy

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

func hasBacklog(listener net.Listener) (waiting bool) {
	socket, ok := listener.(syscall.Conn)
	if !ok {
		return false
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a closed listener.
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			waiting = ready > 0 || errors.Is(err, unix.EINTR)
		})
	}
	return waiting
}

func hasUnread(conn net.Conn) (unread bool) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a closed connection.
			n, _, _ := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK)
			unread = n > 0
		})
	}
	return unread
}
