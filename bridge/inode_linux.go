package bridge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// diagRequest is the kernel's inet_diag_req_v2.
type diagRequest struct {
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	Socket           diagSocket
}

// diagSocket is the kernel's inet_diag_sockid.
type diagSocket struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

const (
	stateListen = 10
	// These are places in the kernel's inet_diag_msg.
	stateOffset, portOffset, inodeOffset = 1, 4, 68
)

// socketInode asks for the one socket, which the kernel finds as it would for a packet.
// So it may be a UDP socket that is not connected, or an IPv6 socket that speaks IPv4.
func (s *servers) socketInode(client, server netip.AddrPort, datagram bool) (uint64, error) {
	if !client.IsValid() || !server.IsValid() || client.Addr().Unmap().Is4() != server.Addr().Unmap().Is4() {
		return 0, errors.New("a socket needs two addresses of one family")
	}
	query := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Socket: newDiagSocket(client, server)}
	if client.Addr().Unmap().Is4() {
		query.Family = unix.AF_INET
	}
	if datagram {
		query.Protocol, query.Socket = unix.IPPROTO_UDP, newDiagSocket(server, client) // udp_diag has them the other way round.
	}
	request := netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY}, Data: netsetup.Encode(query)}
	var inode uint32
	s.querying.Lock()
	defer s.querying.Unlock()
	err := s.diagnostics.Exchange([]netlink.Message{request}, func(socket []byte) {
		// Where the connection is gone, the kernel offers whoever listens on its port.
		if len(socket) >= inodeOffset+4 && socket[stateOffset] != stateListen {
			inode = binary.NativeEndian.Uint32(socket[inodeOffset:])
		}
	})
	if err == nil && inode == 0 {
		err = unix.ENOENT // A socket that its program has closed lingers without one.
	}
	if err != nil {
		return 0, fmt.Errorf("cannot find the sandbox's socket at %s: %w", client, err)
	}
	return uint64(inode), nil
}

func newDiagSocket(source, destination netip.AddrPort) diagSocket {
	socket := diagSocket{
		SourcePort: [2]byte(portBytes(source.Port())), DestinationPort: [2]byte(portBytes(destination.Port())),
		Interface: loopbackIndex, Cookie: [2]uint32{math.MaxUint32, math.MaxUint32}, // any cookie
	}
	copy(socket.Source[:], source.Addr().Unmap().AsSlice())
	copy(socket.Destination[:], destination.Addr().Unmap().AsSlice())
	return socket
}
