package relay

import (
	"io"

	"golang.org/x/sys/unix"
)

func bytesTaken(conn io.Closer) (taken uint64) {
	if raw := rawConn(conn); raw != nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a socket that we closed.
			if info, err := unix.GetsockoptTCPConnectionInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO); err == nil {
				taken = info.Txbytes
			}
		})
	}
	return taken
}
