package dnsfilter

import (
	"net"

	"golang.org/x/sys/unix"
)

// allowAnySource lets an IPv6 socket reply from an address that is local only
// by route. IPv4 needs no permission for that, and refuses the option.
func allowAnySource(conn *net.UDPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_IPV6, unix.IPV6_FREEBIND, 1) })
	}
}
