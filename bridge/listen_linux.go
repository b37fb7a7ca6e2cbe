package bridge

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// openSocket lets a socket speak as any address, and gives it to open.
func openSocket[S any](received sockets, r role, f family, at netip.AddrPort, open func(int, netip.AddrPort) (S, error)) (socket S, err error) {
	fd, err := received.take(r)
	if err != nil {
		return socket, err
	}
	defer unix.Close(fd)
	err = unix.SetsockoptInt(fd, f.level, f.transparent, 1)
	if err == nil && f.domain == unix.AF_INET6 {
		err = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1)
	}
	if err == nil {
		socket, err = open(fd, at)
	}
	if err != nil {
		return socket, fmt.Errorf("cannot open a transparent socket on %s: %w", at, err)
	}
	return socket, nil
}
