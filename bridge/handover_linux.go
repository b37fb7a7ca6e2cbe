package bridge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// A role is what one of the handed-over sockets is for.
type role uint8

const (
	roleProxy role = iota
	roleCapture4
	roleDNSPackets4
	roleDNSStreams4
	roleCapture6
	roleDNSPackets6
	roleDNSStreams6
	roleRoutes
	roleNetfilter
	roleDiagnostics
	roleCount
)

var socketKinds = [roleCount]struct{ domain, kind, protocol int }{
	roleProxy:       {unix.AF_INET, unix.SOCK_STREAM, 0},
	roleCapture4:    {unix.AF_INET, unix.SOCK_STREAM, 0},
	roleDNSPackets4: {unix.AF_INET, unix.SOCK_DGRAM, 0},
	roleDNSStreams4: {unix.AF_INET, unix.SOCK_STREAM, 0},
	roleCapture6:    {unix.AF_INET6, unix.SOCK_STREAM, 0},
	roleDNSPackets6: {unix.AF_INET6, unix.SOCK_DGRAM, 0},
	roleDNSStreams6: {unix.AF_INET6, unix.SOCK_STREAM, 0},
	roleRoutes:      {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE},
	roleNetfilter:   {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER},
	roleDiagnostics: {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG},
}

// Pair returns the two ends of a new bridge. The sandbox's init inherits the second.
func Pair() (host *net.UnixConn, sandbox *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	if host, err = connFrom[*net.UnixConn](fds[0]); err != nil {
		unix.Close(fds[1])
		return nil, nil, err
	}
	return host, os.NewFile(uintptr(fds[1]), "bridge"), nil
}

// Offer runs inside the sandbox, before the command starts, and needs no
// privilege. It hands the sockets over and goes on to serve [Network.Dial] in
// the background. It takes ownership of end.
func Offer(end *os.File) error {
	var roles []byte
	var fds []int
	for role, socket := range socketKinds {
		// A kernel may lack IPv6 or netfilter. Accept judges what is missing.
		if fd, err := unix.Socket(socket.domain, socket.kind|unix.SOCK_CLOEXEC, socket.protocol); err == nil {
			roles, fds = append(roles, byte(role)), append(fds, fd)
		}
	}
	defer closeAll(fds)
	if err := unix.Sendmsg(int(end.Fd()), roles, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL); err != nil {
		end.Close()
		return fmt.Errorf("cannot hand the sockets over: %w", err)
	}
	go serveDials(end)
	return nil
}

// sockets holds the descriptors that nothing has taken yet.
type sockets map[role]int

func receiveSockets(conn *net.UnixConn) (sockets, error) {
	roles, fds, err := receive(conn, int(roleCount))
	if err != nil {
		return nil, err
	}
	received := sockets{}
	for i := range min(len(roles), len(fds)) {
		received[role(roles[i])] = fds[i]
	}
	if len(received) != len(fds) || len(roles) != len(fds) {
		closeAll(fds)
		return nil, errors.New("the sandbox's sockets did not all arrive; is the limit on open files (ulimit -n) used up?")
	}
	return received, nil
}

// take passes the ownership of a socket to the caller.
func (s sockets) take(r role) (int, error) {
	fd, ok := s[r]
	if !ok {
		return -1, errors.New("the kernel does not offer that kind of socket")
	}
	delete(s, r)
	return fd, nil
}

func (s sockets) close() {
	for _, fd := range s {
		unix.Close(fd)
	}
}

// receive reads one message of at most limit bytes and as many descriptors.
func receive(conn *net.UnixConn, limit int) (data []byte, fds []int, err error) {
	data, control := make([]byte, limit), make([]byte, unix.CmsgSpace(limit*binary.Size(int32(0))))
	n, controlLength, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return nil, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLength])
	for i := range messages {
		if rights, err := unix.ParseUnixRights(&messages[i]); err == nil {
			fds = append(fds, rights...)
		}
	}
	if err == nil && n == 0 {
		err = io.EOF
	}
	if err != nil {
		closeAll(fds)
		return nil, nil, err
	}
	return data[:n], fds, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// connFrom takes ownership of fd, and refuses a socket of any other type than C.
func connFrom[C net.Conn](fd int) (C, error) {
	var none C
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return none, err
	}
	typed, ok := conn.(C)
	if !ok {
		conn.Close()
		return none, fmt.Errorf("got a %T in place of a %T", conn, none)
	}
	return typed, nil
}

func (s sockets) takeNetlink(r role) (netsetup.Netlink, error) {
	fd, err := s.take(r)
	return netsetup.Netlink(fd), err
}
