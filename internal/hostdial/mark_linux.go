package hostdial

import (
	"cmp"
	"syscall"
)

func setMark(socket syscall.RawConn, mark uint32) error {
	var refused error
	err := socket.Control(func(fd uintptr) {
		refused = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_MARK, int(mark))
	})
	return cmp.Or(err, refused)
}
