package netsetup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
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
	loopbackIndex = 1
	stateListen   = 10
	// These are places in the kernel's inet_diag_msg.
	stateOffset, portOffset, addressOffset, inodeOffset = 1, 4, 8, 68
)

// SocketInode asks for the one socket, which the kernel finds as it would for a packet.
// So it may be a UDP socket that is not connected, or an IPv6 socket that speaks IPv4.
func (s Netlink) SocketInode(client, server netip.AddrPort, datagram bool) (inode uint64, _ error) {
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
	err := s.diagnose(query, 0, func(socket []byte) {
		// Where the connection is gone, the kernel offers whoever listens on its port.
		if socket[stateOffset] != stateListen {
			inode = inodeOf(socket)
		}
	})
	if err == nil && inode == 0 {
		err = unix.ENOENT // A socket that its program has closed lingers without one.
	}
	return inode, err
}

// SocketInodeAt is [Netlink.SocketInode] where the server is not known. The kernel then goes through all its sockets.
func (s Netlink) SocketInodeAt(client netip.AddrPort, datagram bool) (inode uint64, _ error) {
	query := diagRequest{Protocol: unix.IPPROTO_TCP, States: ^uint32(1 << stateListen)}
	if datagram {
		query.Protocol = unix.IPPROTO_UDP
	}
	binary.BigEndian.PutUint16(query.Socket.SourcePort[:], client.Port())
	err := s.dump(query, func(socket []byte) {
		own := netip.AddrFrom16([16]byte(socket[addressOffset:])).Unmap()
		if socket[0] == unix.AF_INET {
			own = netip.AddrFrom4([4]byte(socket[addressOffset:]))
		}
		if own == client.Addr() || own.IsUnspecified() {
			inode = cmp.Or(inode, inodeOf(socket))
		}
	})
	if err == nil && inode == 0 {
		err = unix.ENOENT
	}
	return inode, err
}

// ListeningPorts returns the port of each TCP socket that listens.
func (s Netlink) ListeningPorts() (ports []uint16, _ error) {
	err := s.dump(diagRequest{Protocol: unix.IPPROTO_TCP, States: 1 << stateListen}, func(socket []byte) {
		ports = append(ports, binary.BigEndian.Uint16(socket[portOffset:]))
	})
	return ports, err
}

// dump asks about both families.
func (s Netlink) dump(query diagRequest, found func(socket []byte)) error {
	query.Family = unix.AF_INET
	err := s.diagnose(query, netlink.Dump, found)
	query.Family = unix.AF_INET6
	_ = s.diagnose(query, netlink.Dump, found) // A kernel without IPv6 refuses.
	return err
}

func (s Netlink) diagnose(query diagRequest, flags netlink.HeaderFlags, found func(socket []byte)) error {
	request := netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: flags}, Data: Encode(query)}
	return s.Exchange([]netlink.Message{request}, func(socket []byte) {
		if len(socket) >= inodeOffset+4 {
			found(socket)
		}
	})
}

func inodeOf(socket []byte) uint64 { return uint64(binary.NativeEndian.Uint32(socket[inodeOffset:])) }

func newDiagSocket(source, destination netip.AddrPort) diagSocket {
	socket := diagSocket{
		Interface: loopbackIndex, Cookie: [2]uint32{math.MaxUint32, math.MaxUint32}, // any cookie
	}
	binary.BigEndian.PutUint16(socket.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(socket.DestinationPort[:], destination.Port())
	copy(socket.Source[:], source.Addr().Unmap().AsSlice())
	copy(socket.Destination[:], destination.Addr().Unmap().AsSlice())
	return socket
}
