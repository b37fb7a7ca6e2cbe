package bridge

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// maxHostPortRanges keeps the rules within one netlink batch.
const maxHostPortRanges = 128

// A ruleset is the netlink batch that sets capture up.
type ruleset struct {
	families  []family
	hostPorts []PortRange
	batch     []netlink.Message
	err       error
}

func newRuleset(hostPorts []PortRange, families ...family) ruleset {
	batch, err := buildBatch(families, hostPorts)
	return ruleset{families, hostPorts, batch, err}
}

// buildBatch only has the nftables library build the messages: its own socket
// would lie in the wrong namespace.
func buildBatch(families []family, hostPorts []PortRange) (batch []netlink.Message, err error) {
	if len(hostPorts) > maxHostPortRanges {
		return nil, fmt.Errorf("there are more than %d localhost rules; join them into port ranges", maxHostPortRanges)
	}
	builder, err := nftables.New(nftables.WithTestDial(func(messages []netlink.Message) ([]netlink.Message, error) {
		if len(messages) == 0 {
			return nil, io.EOF
		}
		batch = append(batch, messages...)
		return nil, nil
	}))
	if err != nil {
		return nil, err
	}
	for _, f := range families {
		// nftables numbers its ip and ip6 families as sockets do.
		table := builder.AddTable(&nftables.Table{Family: nftables.TableFamily(f.domain), Name: "egressbox"})
		addChain(builder, table, "capture", nftables.ChainHookPrerouting, nftables.ChainPolicyAccept, captureRules(f, hostPorts))
		addChain(builder, table, "refuse", nftables.ChainHookOutput, nftables.ChainPolicyDrop, outputRules(f))
	}
	err = builder.Flush()
	return batch, err
}

type expressions = []expr.Any

func addChain(builder *nftables.Conn, table *nftables.Table, name string, hook *nftables.ChainHook, policy nftables.ChainPolicy, rules []expressions) {
	chain := builder.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: nftables.ChainTypeFilter,
		Hooknum: hook, Priority: nftables.ChainPriorityMangle, Policy: &policy,
	})
	for _, rule := range rules {
		accepting := slices.Concat(rule, expressions{&expr.Verdict{Kind: expr.VerdictAccept}})
		builder.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: accepting})
	}
}

// captureRules hands the capture port all TCP that is not the sandbox's own business.
func captureRules(f family, hostPorts []PortRange) []expressions {
	tcp := protocolIs(unix.IPPROTO_TCP)
	toCapturePort := expressions{
		&expr.Immediate{Register: 1, Data: f.localhost.AsSlice()},
		&expr.Immediate{Register: 2, Data: portBytes(capturePort)},
		&expr.TProxy{Family: f.domain, RegAddr: 1, RegPort: 2},
	}
	rules := []expressions{destinationIs(f, f.own), slices.Concat(tcp, portIs(dnsPort))}
	if len(hostPorts) > 0 {
		rules = append(rules, slices.Concat(destinationIs(f, f.localhost), tcp, portIs(proxyPort)))
	}
	for _, ports := range hostPorts {
		rules = append(rules, slices.Concat(destinationIs(f, f.localhost), tcp, portIn(ports), toCapturePort))
	}
	return append(rules, destinationIn(f, f.loopback), slices.Concat(tcp, toCapturePort))
}

// outputRules lists what may be sent. The rest fails at once with EPERM, so QUIC
// falls back to TCP without waiting, and ping does not answer for the whole world.
func outputRules(f family) []expressions {
	return []expressions{
		protocolIs(unix.IPPROTO_TCP),
		slices.Concat(protocolIs(unix.IPPROTO_UDP), portIs(dnsPort)),
		destinationIs(f, f.own),
		destinationIn(f, f.loopback),
	}
}

func protocolIs(protocol byte) expressions {
	return expressions{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}}}
}

func destinationIs(f family, addr netip.Addr) expressions {
	return destinationIn(f, netip.PrefixFrom(addr, addr.BitLen()))
}

// destinationIn takes only prefixes of whole bytes.
func destinationIn(f family, prefix netip.Prefix) expressions {
	length := prefix.Bits() / 8
	return expressions{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destinationOffset, Len: uint32(length)},
		&expr.Cmp{Register: 1, Data: prefix.Addr().AsSlice()[:length]},
	}
}

func portIs(port uint16) expressions {
	return expressions{loadPort(), &expr.Cmp{Register: 1, Data: portBytes(port)}}
}

func portIn(ports PortRange) expressions {
	return expressions{loadPort(), &expr.Range{Register: 1, FromData: portBytes(ports.First), ToData: portBytes(ports.Last)}}
}

func loadPort() expr.Any {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
}

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
