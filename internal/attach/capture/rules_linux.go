package capture

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// natPriority is just before an engine's own DNAT, such as Docker's for its resolver.
const natPriority = -110

// maxHostPortRanges keeps the rules within one netlink batch.
const maxHostPortRanges = 128

// A chain accepts what no rule decides.
type chain struct {
	name     string
	kind     nftables.ChainType
	hook     *nftables.ChainHook
	priority nftables.ChainPriority
	rules    []match
}

func filter(name string, hook *nftables.ChainHook, rules ...[]match) chain {
	return chain{name, nftables.ChainTypeFilter, hook, *nftables.ChainPriorityFilter, slices.Concat(rules...)}
}

func build(builder *nftables.Conn, table *nftables.Table, chains []chain) error {
	builder.AddTable(table)
	builder.FlushTable(table) // of its rules; the names stay
	for _, c := range chains {
		added := builder.AddChain(&nftables.Chain{Table: table, Name: c.name, Type: c.kind, Hooknum: c.hook, Priority: &c.priority})
		for _, rule := range c.rules {
			builder.AddRule(&nftables.Rule{Table: table, Chain: added, Exprs: rule})
		}
	}
	return builder.AddSet(nameSet(table), nil)
}

// A refuser drops what matches. Unless it is nil, it is the part of a rule that logs a datagram first.
type refuser match

func (log refuser) logging(rule match) []match {
	if log == nil {
		return nil
	}
	return []match{all(rule, log)}
}

func (log refuser) drop(rule match) []match { return append(log.logging(rule), drop(rule)...) }

func redirectDNS(families []ports) (rules []match) {
	for _, f := range families {
		rules = append(rules, all(familyIs(f.is4), toPort(unix.IPPROTO_UDP, 53), redirect(f.dnsPackets)), all(familyIs(f.is4), toPort(unix.IPPROTO_TCP, 53), redirect(f.dnsStream)))
	}
	return rules
}

func redirectTCP(families []ports, when ...match) (rules []match) {
	for _, f := range families {
		rules = append(rules, all(familyIs(f.is4), netsetup.ProtocolIs(unix.IPPROTO_TCP), all(when...), redirect(f.capture)))
	}
	return rules
}

// namespaceChains lets out only our own traffic, and replies to what came in.
func namespaceChains(isSidecar, isLoopbackOnly bool, hostPorts []PortRange, families []ports, refuse refuser) ([]chain, error) {
	if len(hostPorts) > maxHostPortRanges {
		return nil, fmt.Errorf("there are more than %d localhost rules; join them into port ranges", maxHostPortRanges)
	}
	var own, toHost []match
	if isSidecar {
		own, hostPorts = accept(markIs(OwnMark)), nil
	}
	for _, f := range families {
		localhost := map[bool]string{true: "127.0.0.1/32", false: "::1/128"}[f.is4]
		for _, open := range hostPorts {
			toHost = append(toHost, redirectTCP([]ports{f}, to(netip.MustParsePrefix(localhost)), netsetup.PortIn(open.First, open.Last))...)
		}
	}
	local := accept(to(netip.MustParsePrefix("127.0.0.0/8")), to(netip.MustParsePrefix("::1/128")), isLocal(expr.CmpOpEq))
	if isLoopbackOnly {
		// Our route makes every IPv6 address a local one.
		local = append(local[:2], accept(all(familyIs(true), isLocal(expr.CmpOpEq)), to(netip.PrefixFrom(dummy6, 128)))...)
	}
	// Docker's resolver listens on another port there too, and would pass any name on.
	dockerResolver := refuse.drop(to(netip.MustParsePrefix("127.0.0.11/32")))
	mayLeave := accept(append(neighbourDiscovery(), isReplyToInbound())...)
	// Our replies need no look-up of their address, since the next chain keeps them on lo.
	fromUs := accept(all(directionIs(reply), wasRedirected()))
	return []chain{
		{"capture", nftables.ChainTypeNAT, nftables.ChainHookOutput, natPriority, slices.Concat(own, redirectDNS(families), toHost, local, redirectTCP(families))},
		filter("refuse", nftables.ChainHookOutput, own, fromUs, dockerResolver, local, mayLeave, refuse.drop(nil)),
		// For what is forwarded, or sent by a socket that is bound to a device.
		filter("leave", nftables.ChainHookPostrouting, own, accept(interfaceIs(expr.MetaKeyOIFNAME, expr.CmpOpEq, "lo")), mayLeave, refuse.drop(nil)),
		// Not from lo, where IPv6 lets any program send from a foreign address, and then "reply" to it.
		filter("inbound", nftables.ChainHookInput, accept(interfaceIs(expr.MetaKeyIIFNAME, expr.CmpOpEq, "lo")), markInbound()),
	}, nil
}

// untrackingChains spare a sidecar's own connections conntrack, which would see each of the app's twice.
func untrackingChains() []chain {
	untrack := func(name string, hook *nftables.ChainHook, device expr.MetaKey, isOurs match) chain {
		rule := all(interfaceIs(device, expr.CmpOpNeq, "lo"), netsetup.ProtocolIs(unix.IPPROTO_TCP), isOurs, match{&expr.Notrack{}})
		return chain{name, nftables.ChainTypeFilter, hook, *nftables.ChainPriorityRaw, []match{rule}}
	}
	return []chain{
		untrack("own-out", nftables.ChainHookOutput, expr.MetaKeyOIFNAME, markIs(OwnMark)),
		untrack("own-in", nftables.ChainHookPrerouting, expr.MetaKeyIIFNAME, is(&expr.Socket{Key: expr.SocketKeyMark, Register: 1}, expr.CmpOpEq, netsetup.Encode(uint32(OwnMark)))),
	}
}

// gatewayChains leaves alone all that does not come from the device. Its clients still reach each other.
func gatewayChains(device string, prefixes []netip.Prefix, families []ports, refuse refuser) []chain {
	fromElsewhere := interfaceIs(expr.MetaKeyIIFNAME, expr.CmpOpNeq, device)
	fromDevice := interfaceIs(expr.MetaKeyIIFNAME, expr.CmpOpEq, device)
	var toPeers, ourPorts []match
	for _, prefix := range append(slices.Clone(prefixes), netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff02::/16"),
		netip.MustParsePrefix("224.0.0.0/24"), netip.MustParsePrefix("255.255.255.255/32")) {
		toPeers = append(toPeers, all(to(prefix), isLocal(expr.CmpOpNeq)))
	}
	for _, f := range families {
		for _, port := range []match{toPort(unix.IPPROTO_TCP, f.capture), toPort(unix.IPPROTO_TCP, f.dnsStream), toPort(unix.IPPROTO_UDP, f.dnsPackets)} {
			ourPorts = append(ourPorts, all(familyIs(f.is4), port, directionIs(original)))
		}
	}
	dhcp := []match{toPort(unix.IPPROTO_UDP, 67), toPort(unix.IPPROTO_UDP, 547)}
	joining := accept(append(neighbourDiscovery(), dhcp...)...)
	// Our answer to a forged source would carry the name that was asked to any address.
	forged := filter("source", nftables.ChainHookPrerouting, accept(isEstablished(), fromElsewhere), joining, drop(hasNoWayBack()))
	forged.priority = *nftables.ChainPriorityMangle
	return []chain{
		forged,
		{"capture", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, natPriority, slices.Concat(accept(fromElsewhere), redirectDNS(families), accept(toPeers...), redirectTCP(families))},
		filter("input", nftables.ChainHookInput,
			// The first two rules take nearly every packet.
			accept(all(directionIs(reply), fromElsewhere)), accept(each(ourPorts, all(wasRedirected(), fromDevice))...),
			drop(each(ourPorts, fromElsewhere)...), accept(fromElsewhere),
			joining, accept(isReplyToInbound(), isICMPError()),
			// A broadcast has reached the other clients, so it is no block.
			refuse.logging(isLocal(expr.CmpOpEq)), drop(nil)),
		filter("forward", nftables.ChainHookForward,
			accept(fromElsewhere, isReplyToInbound()), accept(each(toPeers, interfaceIs(expr.MetaKeyOIFNAME, expr.CmpOpEq, device))...), refuse.drop(nil)),
		filter("inbound", nftables.ChainHookPostrouting, accept(interfaceIs(expr.MetaKeyOIFNAME, expr.CmpOpNeq, device)), markInbound()),
	}
}
