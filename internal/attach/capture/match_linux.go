package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// A match is a rule, or a part of one.
type match = []expr.Any

func all(parts ...match) match { return slices.Concat(parts...) }

// each adds the same to every rule.
func each(rules []match, added match) (longer []match) {
	for _, rule := range rules {
		longer = append(longer, all(rule, added))
	}
	return longer
}

func accept(rules ...match) []match {
	return each(rules, match{&expr.Verdict{Kind: expr.VerdictAccept}})
}
func drop(rules ...match) []match { return each(rules, match{&expr.Verdict{Kind: expr.VerdictDrop}}) }

func redirect(port uint16) match {
	return match{&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)}, &expr.Redir{RegisterProtoMin: 1}}
}

func is(load expr.Any, op expr.CmpOp, value []byte) match {
	return match{load, &expr.Cmp{Register: 1, Op: op, Data: value}}
}

func hasBit(key expr.CtKey, bit uint32) match {
	masking := &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: netsetup.Encode(bit), Xor: make([]byte, 4)}
	return all(match{&expr.Ct{Register: 1, Key: key}}, is(masking, expr.CmpOpNeq, make([]byte, 4)))
}

func familyIs(is4 bool) match {
	family := map[bool]byte{true: unix.NFPROTO_IPV4, false: unix.NFPROTO_IPV6}[is4]
	return is(&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, expr.CmpOpEq, []byte{family})
}

func to(prefix netip.Prefix) match {
	return all(familyIs(prefix.Addr().Is4()), netsetup.DestinationIn(prefix))
}

func toPort(protocol byte, port uint16) match {
	return all(netsetup.ProtocolIs(protocol), netsetup.PortIn(port, port))
}

func markIs(mark uint32) match {
	return is(&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, expr.CmpOpEq, netsetup.Encode(mark))
}

// interfaceIs goes by name, so that a rule holds for a device that is made anew.
func interfaceIs(key expr.MetaKey, op expr.CmpOp, name string) match {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return is(&expr.Meta{Key: key, Register: 1}, op, padded)
}

func isLocal(op expr.CmpOp) match {
	return is(&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true}, op, netsetup.Encode(uint32(unix.RTN_LOCAL)))
}

func hasNoWayBack() match {
	return is(&expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, expr.CmpOpEq, make([]byte, 4))
}

const original, reply = 0, 1

func directionIs(direction byte) match {
	return is(&expr.Ct{Register: 1, Key: expr.CtKeyDIRECTION}, expr.CmpOpEq, []byte{direction})
}

func wasRedirected() match {
	const destinationNAT = 1 << 5
	return hasBit(expr.CtKeySTATUS, destinationNAT)
}

func isEstablished() match { return hasBit(expr.CtKeySTATE, expr.CtStateBitESTABLISHED) }

func isICMPError() match {
	return all(hasBit(expr.CtKeySTATE, expr.CtStateBitRELATED), is(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, expr.CmpOpNeq, []byte{unix.IPPROTO_TCP}),
		is(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, expr.CmpOpNeq, []byte{unix.IPPROTO_UDP}))
}

// inboundBit is in the mark of a connection that was seen to start outside. The direction alone
// would not do: conntrack takes an older connection for one of whoever happens to speak first.
const inboundBit uint32 = 1 << 26

func isReplyToInbound() match { return all(directionIs(reply), hasBit(expr.CtKeyMARK, inboundBit)) }

func markInbound() []match {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	isFirstSegment := all(netsetup.ProtocolIs(unix.IPPROTO_TCP),
		match{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1}},
		is(&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}}, expr.CmpOpEq, []byte{syn}))
	isNotTCP := is(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, expr.CmpOpNeq, []byte{unix.IPPROTO_TCP})
	return each([]match{isFirstSegment, isNotTCP}, all(hasBit(expr.CtKeySTATE, expr.CtStateBitNEW), match{
		&expr.Ct{Register: 1, Key: expr.CtKeyMARK},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: netsetup.Encode(^inboundBit), Xor: netsetup.Encode(inboundBit)},
		&expr.Ct{Register: 1, Key: expr.CtKeyMARK, SourceRegister: true},
	}))
}

// neighbourDiscovery is what IPv6 needs to work at all, with its multicast reports. It takes a raw socket to send.
func neighbourDiscovery() []match {
	kind := all(netsetup.ProtocolIs(unix.IPPROTO_ICMPV6), match{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 1}})
	return []match{
		all(kind, match{&expr.Range{Register: 1, FromData: []byte{130}, ToData: []byte{136}}}),
		all(kind, match{&expr.Cmp{Register: 1, Data: []byte{143}}}),
	}
}
