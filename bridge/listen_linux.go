package bridge

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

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

func listen(fd int, at netip.AddrPort) (net.Listener, error) {
	// Loopback has no congestion, and BBR, where it is the default, would pace it
	// with a timer for every packet. Reno is always there; without it we are only slower.
	_ = unix.SetsockoptString(fd, unix.SOL_TCP, unix.TCP_CONGESTION, "reno")
	return listenConfigFor(fd).Listen(context.Background(), "tcp"+version(at), at.String())
}

func listenUDP(fd int, at netip.AddrPort) (*net.UDPConn, error) {
	conn, err := listenConfigFor(fd).ListenPacket(context.Background(), "udp"+version(at), at.String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func version(at netip.AddrPort) string {
	if at.Addr().Is4() {
		return "4"
	}
	return "6"
}

// listenConfigFor puts a copy of fd in the place of the socket that Go is about to
// bind. A net.FileListener would turn on keep-alive probes for each connection,
// at four system calls each, and on loopback no peer vanishes in silence.
func listenConfigFor(fd int) *net.ListenConfig {
	config := &net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, own syscall.RawConn) error {
		var dupErr error
		err := own.Control(func(place uintptr) { dupErr = unix.Dup3(fd, int(place), unix.O_CLOEXEC) })
		return errors.Join(err, dupErr, unix.SetNonblock(fd, true))
	}}
	config.SetMultipathTCP(false)
	return config
}
