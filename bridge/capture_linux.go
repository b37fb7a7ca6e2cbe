package bridge

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// maxHostPortRanges keeps the rules within one netlink batch.
const maxHostPortRanges = 128

// logGroup may be any, since a sandbox's network has no other reader.
const logGroup = 0

// A ruleset is the netlink batch that sets capture up.
type ruleset struct {
	families  []family
	hostPorts []PortRange
	batch     []netlink.Message
	err       error
}

func newRuleset(hostPorts []PortRange, families ...family) ruleset {
	batch, err := buildBatch(families, hostPorts, true)
	return ruleset{families, hostPorts, batch, err}
}

func buildBatch(families []family, hostPorts []PortRange, logs bool) ([]netlink.Message, error) {
	if len(hostPorts) > maxHostPortRanges {
		return nil, fmt.Errorf("there are more than %d localhost rules; join them into port ranges", maxHostPortRanges)
	}
	return netsetup.Batch(func(builder *nftables.Conn) error {
		for _, f := range families {
			// nftables numbers its ip and ip6 families as sockets do.
			table := builder.AddTable(&nftables.Table{Family: nftables.TableFamily(f.domain), Name: "egressbox"})
			addChain(builder, table, "capture", nftables.ChainHookPrerouting, nftables.ChainPolicyAccept, captureRules(f, hostPorts))
			refusing := addChain(builder, table, "refuse", nftables.ChainHookOutput, nftables.ChainPolicyDrop, outputRules(f))
			if logs {
				builder.AddRule(&nftables.Rule{Table: table, Chain: refusing, Exprs: netsetup.LogDatagram(logGroup)})
			}
		}
		return nil
	})
}

type expressions = []expr.Any

func addChain(builder *nftables.Conn, table *nftables.Table, name string, hook *nftables.ChainHook, policy nftables.ChainPolicy, rules []expressions) *nftables.Chain {
	chain := builder.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: nftables.ChainTypeFilter,
		Hooknum: hook, Priority: nftables.ChainPriorityMangle, Policy: &policy,
	})
	for _, rule := range rules {
		accepting := slices.Concat(rule, expressions{&expr.Verdict{Kind: expr.VerdictAccept}})
		builder.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: accepting})
	}
	return chain
}

// captureRules hands the capture port all TCP that is not the sandbox's own business.
func captureRules(f family, hostPorts []PortRange) []expressions {
	tcp := netsetup.ProtocolIs(unix.IPPROTO_TCP)
	toCapturePort := expressions{
		&expr.Immediate{Register: 1, Data: f.localhost.AsSlice()},
		&expr.Immediate{Register: 2, Data: portBytes(capturePort)},
		&expr.TProxy{Family: f.domain, RegAddr: 1, RegPort: 2},
	}
	rules := []expressions{destinationIs(f.own), slices.Concat(tcp, portIs(dnsPort))}
	if len(hostPorts) > 0 {
		rules = append(rules, slices.Concat(destinationIs(f.localhost), tcp, portIs(proxyPort)))
	}
	for _, ports := range hostPorts {
		rules = append(rules, slices.Concat(destinationIs(f.localhost), tcp, netsetup.PortIn(ports.First, ports.Last), toCapturePort))
	}
	return append(rules, netsetup.DestinationIn(f.loopback), slices.Concat(tcp, toCapturePort))
}

// outputRules lists what may be sent. The rest fails at once with EPERM, so QUIC
// falls back to TCP without waiting, and ping does not answer for the whole world.
func outputRules(f family) []expressions {
	return []expressions{
		netsetup.ProtocolIs(unix.IPPROTO_TCP),
		slices.Concat(netsetup.ProtocolIs(unix.IPPROTO_UDP), portIs(dnsPort)),
		destinationIs(f.own),
		netsetup.DestinationIn(f.loopback),
	}
}

func destinationIs(addr netip.Addr) expressions {
	return netsetup.DestinationIn(netip.PrefixFrom(addr, addr.BitLen()))
}

func portIs(port uint16) expressions { return netsetup.PortIn(port, port) }

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
