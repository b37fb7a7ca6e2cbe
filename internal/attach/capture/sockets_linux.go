package capture

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// The sockets that have to be made inside the namespace. Each family has three, in the order of [ports].
const (
	roleRoutes = iota
	roleNetfilter
	roleFirst4
	roleFirst6      = roleFirst4 + 3
	roleDiagnostics = roleFirst6 + 3
	roleLog         = roleDiagnostics + 1
	roleCount       = roleLog + 1
)

var socketKinds = [roleCount][3]uintptr{
	{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE}, {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER},
	{unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET, unix.SOCK_DGRAM},
	{unix.AF_INET6, unix.SOCK_STREAM}, {unix.AF_INET6, unix.SOCK_STREAM}, {unix.AF_INET6, unix.SOCK_DGRAM},
	{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG}, {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER},
}

// A socketSet has a descriptor for each role, or the negated error.
type socketSet [roleCount]int

func noSockets() (s socketSet) {
	for role := range s {
		s[role] = -int(unix.EBADF)
	}
	return s
}

func makeSockets() (s socketSet, _ error) {
	s.fill()
	return s, s.check()
}

// fill also runs in a child that has no Go runtime.
//
//go:nosplit
//go:norace
func (s *socketSet) fill() {
	for role := range socketKinds {
		kind := &socketKinds[role]
		fd, _, errno := syscall.RawSyscall6(unix.SYS_SOCKET, kind[0], kind[1]|unix.SOCK_CLOEXEC, kind[2], 0, 0, 0)
		if s[role] = int(fd); errno != 0 {
			s[role] = -int(errno)
		}
	}
}

// check lets a kernel lack IPv6, whose packets are dropped all the same, and diagnostics, which only name programs.
func (s *socketSet) check() error {
	for _, fd := range s[:roleFirst6] {
		if fd < 0 {
			return fmt.Errorf("cannot open a socket in that network (kernel modules nfnetlink and nf_tables): %w", unix.Errno(-fd))
		}
	}
	return nil
}

// ports are where one family's traffic is redirected to.
type ports struct {
	is4                            bool
	capture, dnsStream, dnsPackets uint16
}

// listen binds to loopback, or for a gateway's device to every address.
func (s *socketSet) listen(device string) (_ *Sockets, all []ports, err error) {
	opened, isGateway := &Sockets{}, device != ""
	// The ports stay the same over a restart, since the kernel remembers where a resolver's socket was redirected.
	usualCapturePort := 15200 + 2*uint16(crc32.ChecksumIEEE([]byte(device))%2000)
	usualDNSPort := usualCapturePort + 1
	for _, first := range []int{roleFirst4, roleFirst6} {
		fds, at := s[first:first+3], netip.AddrFrom4([4]byte{127, 0, 0, 1})
		switch is4 := first == roleFirst4; {
		case min(fds[0], fds[1], fds[2]) < 0:
			continue
		case is4 && isGateway:
			at = netip.IPv4Unspecified()
		case isGateway:
			at = netip.IPv6Unspecified()
		case !is4:
			at = netip.IPv6Loopback()
		}
		captured, captureErr := bind(&fds[0], at, usualCapturePort, netsetup.Listen)
		streams, streamErr := bind(&fds[1], at, usualDNSPort, netsetup.Listen)
		packets, packetErr := bind(&fds[2], at, usualDNSPort, netsetup.ListenUDP)
		if err := cmp.Or(captureErr, streamErr, packetErr); err != nil {
			return nil, nil, fmt.Errorf("cannot listen in that network: %w", err)
		}
		family := ports{at.Is4(), portOf(captured.Addr()), portOf(streams.Addr()), portOf(packets.LocalAddr())}
		opened.Captured = append(opened.Captured, redirected{captured})
		opened.DNSStreams, opened.DNSPackets = append(opened.DNSStreams, streams), append(opened.DNSPackets, packets)
		opened.Ports, all = append(opened.Ports, family.capture, family.dnsStream), append(all, family)
	}
	return opened, all, nil
}

func portOf(addr net.Addr) uint16 { return netip.MustParseAddrPort(addr.String()).Port() }

// bind closes *fd, of which the result has a copy.
func bind[Socket any](fd *int, at netip.Addr, usual uint16, open func(int, netip.AddrPort) (Socket, error)) (Socket, error) {
	defer func() { unix.Close(*fd); *fd = -1 }()
	// A failure shows in the bind. Loopback may still be down.
	_ = unix.SetsockoptInt(*fd, unix.SOL_IP, unix.IP_FREEBIND, 1)
	if kind, _ := unix.GetsockoptInt(*fd, unix.SOL_SOCKET, unix.SO_TYPE); kind == unix.SOCK_STREAM {
		_ = unix.SetsockoptInt(*fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if at.Is6() {
		_ = unix.SetsockoptInt(*fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1)
	}
	if at.IsUnspecified() {
		_ = unix.SetsockoptInt(*fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1) // a gateway's client can vanish in silence
		_ = unix.SetsockoptInt(*fd, unix.SOL_TCP, unix.TCP_KEEPIDLE, 60)
	}
	socket, err := open(*fd, netip.AddrPortFrom(at, usual))
	if errors.Is(err, unix.EADDRINUSE) {
		return open(*fd, netip.AddrPortFrom(at, 0))
	}
	return socket, err
}

// redirected gives each connection the destination that it had before NAT.
type redirected struct{ net.Listener }

type redirectedConn struct {
	*net.TCPConn
	destination *net.TCPAddr
}

func (c *redirectedConn) LocalAddr() net.Addr { return c.destination }

func (l redirected) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		tcp := conn.(*net.TCPConn)
		if destination, err := originalDestination(tcp); err == nil {
			return &redirectedConn{tcp, net.TCPAddrFromAddrPort(destination)}, nil
		}
		_ = tcp.SetLinger(0) // its client has gone, or has never been redirected
		tcp.Close()
	}
}

func originalDestination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	level, is4 := uintptr(unix.SOL_IPV6), conn.RemoteAddr().(*net.TCPAddr).IP.To4() != nil
	if is4 {
		level = unix.SOL_IP
	}
	var address [unix.SizeofSockaddrInet6]byte
	var errno unix.Errno
	length := uint32(len(address))
	err = raw.Control(func(fd uintptr) {
		_, _, errno = unix.RawSyscall6(unix.SYS_GETSOCKOPT, fd, level, unix.SO_ORIGINAL_DST, uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&length)), 0)
	})
	if errno != 0 {
		err = errno
	}
	addr := netip.AddrFrom16([16]byte(address[8:24]))
	if is4 {
		addr = netip.AddrFrom4([4]byte(address[4:8]))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(address[2:])), err
}
