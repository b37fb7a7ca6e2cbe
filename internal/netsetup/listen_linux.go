package netsetup

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// Listen binds a copy of fd, which may belong to another namespace.
func Listen(fd int, at netip.AddrPort) (net.Listener, error) {
	// Loopback has no congestion, and BBR, where it is the default, would pace it
	// with a timer for every packet. Reno is always there; without it we are only slower.
	_ = unix.SetsockoptString(fd, unix.SOL_TCP, unix.TCP_CONGESTION, "reno")
	return listenConfigFor(fd).Listen(context.Background(), "tcp"+version(at), at.String())
}

// ListenUDP is [Listen] for datagrams.
func ListenUDP(fd int, at netip.AddrPort) (*net.UDPConn, error) {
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
