package netsetup

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
	"syscall"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// A Netlink socket speaks to the kernel about the namespace in which it was made.
type Netlink int

// Close closes the socket.
func (s Netlink) Close() { unix.Close(int(s)) }

// Exchange sends the messages as one batch, and passes the data of each reply to found.
func (s Netlink) Exchange(messages []netlink.Message, found func(data []byte)) error {
	var batch []byte
	for _, message := range messages {
		// Errors are reported without being asked for, and acknowledgements could overflow the socket.
		flags := message.Header.Flags&^(netlink.Acknowledge|netlink.Echo) | netlink.Request
		header := unix.NlMsghdr{
			Len:  uint32(unix.NLMSG_HDRLEN + len(message.Data)),
			Type: uint16(message.Header.Type), Flags: uint16(flags),
		}
		padding := make([]byte, -len(message.Data)&(unix.NLMSG_ALIGNTO-1))
		batch = append(batch, slices.Concat(Encode(header), message.Data, padding)...)
	}
	// Only with an explicit destination does the kernel judge the sender's rights,
	// and not those of the socket's maker.
	if err := unix.Sendto(int(s), batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	return s.drain(found)
}

type replyBuffer = [8 << 10]byte

// Each fresh buffer would cost the launch its page faults.
var replyBuffers = sync.Pool{New: func() any { return new(replyBuffer) }}

// drain never waits: the kernel has answered by the time that sendto returns.
func (s Netlink) drain(found func(data []byte)) error {
	var first error
	buffer := replyBuffers.Get().(*replyBuffer)
	defer replyBuffers.Put(buffer)
	for {
		n, _, err := unix.Recvfrom(int(s), buffer[:], unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) {
			return first
		}
		if err != nil {
			return err
		}
		replies, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return err
		}
		for _, reply := range replies {
			isStatus := reply.Header.Type == unix.NLMSG_ERROR || reply.Header.Type == unix.NLMSG_DONE
			if isStatus && first == nil {
				first = statusOf(reply.Data)
			} else if !isStatus && found != nil {
				found(reply.Data)
			}
		}
	}
}

func statusOf(data []byte) error {
	if len(data) < 4 {
		return io.ErrUnexpectedEOF
	}
	if code := int32(binary.NativeEndian.Uint32(data)); code < 0 {
		return unix.Errno(-code)
	}
	return nil
}

// Request sends one message that gets no reply but an error.
func (s Netlink) Request(kind netlink.HeaderType, flags netlink.HeaderFlags, head []byte, attributes ...netlink.Attribute) error {
	tail, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		return err
	}
	message := netlink.Message{Header: netlink.Header{Type: kind, Flags: flags}, Data: append(head, tail...)}
	return s.Exchange([]netlink.Message{message}, nil)
}

// Encode takes a number or a kernel's struct, whose size is fixed.
func Encode[Fixed comparable](value Fixed) []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, value)
	return encoded
}
