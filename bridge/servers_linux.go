package bridge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// dialTimeout is reached only when a server's backlog is full.
const dialTimeout = 3 * time.Second

// servers finds and reaches the programs that listen inside the sandbox.
type servers struct {
	hostPorts []PortRange
	proxyPort uint16

	dialing sync.Mutex // init answers one request at a time
	init    *net.UnixConn

	querying    sync.Mutex
	diagnostics netsetup.Netlink // -1 if closed or missing
}

// belongsToCommand reports whether a connection to port would reach the command's own server.
func (s *servers) belongsToCommand(port uint16) bool {
	leadsToHost := func(ports PortRange) bool { return ports.First <= port && port <= ports.Last }
	return port != dnsPort && port != capturePort && port != s.proxyPort && !slices.ContainsFunc(s.hostPorts, leadsToHost)
}

func (s *servers) dial(port uint16) (*net.TCPConn, error) {
	if !s.belongsToCommand(port) {
		return nil, fmt.Errorf("port %d inside the sandbox is egressbox's own", port)
	}
	s.dialing.Lock()
	defer s.dialing.Unlock()
	if err := s.init.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	if _, err := s.init.Write(portBytes(port)); err != nil {
		return nil, err
	}
	_, fds, err := receive(s.init, 1)
	if err != nil {
		return nil, err
	}
	if len(fds) != 1 {
		closeAll(fds)
		return nil, fmt.Errorf("nothing listens on port %d inside the sandbox", port)
	}
	return connFrom[*net.TCPConn](fds[0])
}

// serveDials runs inside. It answers each port number with a connected socket, or with none.
func serveDials(host *os.File) {
	defer host.Close()
	for {
		var request [2]byte
		if n, err := host.Read(request[:]); err != nil || n != len(request) {
			return
		}
		var rights []byte
		socket, dialErr := dialLoopback(binary.BigEndian.Uint16(request[:]))
		if dialErr == nil {
			rights = unix.UnixRights(int(socket.Fd()))
		}
		err := unix.Sendmsg(int(host.Fd()), []byte{0}, rights, nil, unix.MSG_NOSIGNAL)
		if dialErr == nil {
			socket.Close()
		}
		if err != nil {
			return
		}
	}
}

func dialLoopback(port uint16) (*os.File, error) {
	var errs error
	for _, addr := range []netip.Addr{loopback4, netip.IPv6Loopback()} {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(addr, port).String(), dialTimeout)
		if err == nil {
			defer conn.Close()
			return conn.(*net.TCPConn).File()
		}
		errs = errors.Join(errs, err)
	}
	return nil, errs
}

func (s *servers) listening() ([]uint16, error) {
	s.querying.Lock()
	defer s.querying.Unlock()
	ports, err := s.diagnostics.ListeningPorts()
	if err != nil {
		return nil, fmt.Errorf("cannot list the sandbox's ports (kernel module tcp_diag): %w", err)
	}
	ports = slices.DeleteFunc(ports, func(port uint16) bool { return !s.belongsToCommand(port) })
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

func (s *servers) socketInode(client, server netip.AddrPort, datagram bool) (uint64, error) {
	s.querying.Lock()
	defer s.querying.Unlock()
	inode, err := s.diagnostics.SocketInode(client, server, datagram)
	if err != nil {
		return 0, fmt.Errorf("cannot find the sandbox's socket at %s: %w", client, err)
	}
	return inode, nil
}

func (s *servers) Close() error {
	s.querying.Lock()
	defer s.querying.Unlock()
	if s.diagnostics >= 0 {
		s.diagnostics.Close()
		s.diagnostics = -1
	}
	return s.init.Close()
}
