package netsetup

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
)

// Batch only has the nftables library build the messages: its own socket would lie in the wrong namespace.
func Batch(build func(*nftables.Conn) error) (batch []netlink.Message, err error) {
	builder, err := nftables.New(nftables.WithTestDial(func(messages []netlink.Message) ([]netlink.Message, error) {
		if len(messages) == 0 {
			return nil, io.EOF
		}
		batch = append(batch, messages...)
		return nil, nil
	}))
	if err == nil {
		err = build(builder)
	}
	if err != nil {
		return nil, err
	}
	err = builder.Flush()
	return batch, err
}

// ProtocolIs matches an IP protocol.
func ProtocolIs(protocol byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}}}
}

// DestinationIn is for a packet that is known to be of the prefix's family.
func DestinationIn(prefix netip.Prefix) []expr.Any {
	offset, length := uint32(24), uint32(prefix.Addr().BitLen()/8)
	if prefix.Addr().Is4() {
		offset = 16
	}
	match := []expr.Any{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: length}}
	if !prefix.IsSingleIP() {
		match = append(match, &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: length, Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()), Xor: make([]byte, length)})
	}
	return append(match, &expr.Cmp{Register: 1, Data: prefix.Masked().Addr().AsSlice()})
}

// PortIn matches the destination port of a packet that is known to be TCP or UDP.
func PortIn(first, last uint16) []expr.Any {
	load := &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
	from, to := binary.BigEndian.AppendUint16(nil, first), binary.BigEndian.AppendUint16(nil, last)
	if first == last {
		return []expr.Any{load, &expr.Cmp{Register: 1, Data: from}}
	}
	return []expr.Any{load, &expr.Range{Register: 1, FromData: from, ToData: to}}
}
