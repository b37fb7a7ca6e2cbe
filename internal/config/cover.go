package config

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/policy"
)

// SplitRule returns a rule's host and ports as it spells them. No ports means all.
func SplitRule(rule policy.Rule) (host, ports string) {
	host, ports, err := net.SplitHostPort(rule.String())
	if err != nil {
		return rule.String(), ""
	}
	return host, ports
}

// ruleParts is a rule taken apart, by way of its plain spelling.
type ruleParts struct {
	name        string       // the host part as text, with an address as a range
	prefix      netip.Prefix // valid for an address or a range
	first, last uint16
}

func partsOf(rule policy.Rule) ruleParts {
	host, ports := SplitRule(rule)
	firstText, lastText, _ := strings.Cut(cmp.Or(ports, "1-65535"), "-")
	first, _ := strconv.ParseUint(firstText, 10, 16)
	last, _ := strconv.ParseUint(cmp.Or(lastText, firstText), 10, 16)
	parts := ruleParts{name: host, first: uint16(first), last: uint16(last)}
	if addr, err := netip.ParseAddr(parts.name); err == nil {
		parts.prefix = netip.PrefixFrom(addr, addr.BitLen())
		parts.name = parts.prefix.String()
	} else if strings.Contains(parts.name, "/") {
		parts.prefix, _ = netip.ParsePrefix(parts.name)
	}
	return parts
}

func (p ruleParts) isDomain() bool { return !p.prefix.IsValid() && p.name != "localhost" }

// A coverIndex finds a rule that covers another, at a cost that hardly depends on how many it holds.
type coverIndex struct {
	// Each list is in order of both its first and its last ports.
	byHost        map[string][]coverEntry
	prefixLengths []int
	stars         map[string][]starPlace // by the domain that follows the star's label
}

// A starPlace says how many characters of a label stand before and after its star.
type starPlace struct{ before, after int }

func (x coverIndex) addStar(host string) {
	head, tail, found := strings.Cut(strings.TrimPrefix(host, "*."), "*")
	after, domain, _ := strings.Cut(tail, ".")
	place := starPlace{len(head) - strings.LastIndexByte(head, '.') - 1, len(after)}
	if found && !slices.Contains(x.stars[domain], place) {
		x.stars[domain] = append(x.stars[domain], place)
	}
}

// spellings returns name, and name with each star that the index might have for it.
func (x coverIndex) spellings(name string) []string {
	found := []string{name}
	for start := 0; start < len(name); {
		label, domain, _ := strings.Cut(name[start:], ".")
		for _, place := range x.stars[domain] {
			if place.before+place.after <= len(label) {
				found = append(found, name[:start+place.before]+"*"+name[start+len(label)-place.after:])
			}
		}
		start += len(label) + 1
	}
	return found
}

type coverEntry struct {
	first, last uint16
	rule        *policy.Rule
}

func newCoverIndex(rules []policy.Rule) coverIndex {
	index := coverIndex{byHost: map[string][]coverEntry{}, stars: map[string][]starPlace{}}
	for i, rule := range rules {
		parts := partsOf(rule)
		index.byHost[parts.name] = append(index.byHost[parts.name], coverEntry{parts.first, parts.last, &rules[i]})
		index.addStar(parts.name)
		if bits := parts.prefix.Bits(); bits >= 0 && !slices.Contains(index.prefixLengths, bits) {
			index.prefixLengths = append(index.prefixLengths, bits)
		}
	}
	for host, entries := range index.byHost {
		slices.SortStableFunc(entries, func(a, b coverEntry) int { return cmp.Compare(a.first, b.first) })
		kept := entries[:1]
		for _, entry := range entries[1:] {
			if entry.last > kept[len(kept)-1].last {
				kept = append(kept, entry)
			}
		}
		index.byHost[host] = kept
	}
	return index
}

func (x coverIndex) coveringPorts(host string, first, last uint16) (policy.Rule, bool) {
	entries := x.byHost[host]
	above := sort.Search(len(entries), func(i int) bool { return entries[i].first > first })
	if above == 0 || entries[above-1].last < last {
		return policy.Rule{}, false
	}
	return *entries[above-1].rule, true
}

func (x coverIndex) covering(rule policy.Rule) (policy.Rule, bool) {
	parts := partsOf(rule)
	hosts := []string{parts.name, "*"}
	if parts.name == "localhost" {
		parts.prefix = netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 32)
	}
	if parts.prefix.IsValid() {
		for _, bits := range x.prefixLengths {
			if bits <= parts.prefix.Bits() {
				hosts = append(hosts, netip.PrefixFrom(parts.prefix.Addr(), bits).Masked().String())
			}
		}
	} else {
		for _, name := range x.spellings(parts.name) {
			hosts = append(hosts, name)
			for _, parent, ok := strings.Cut(name, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
				hosts = append(hosts, "*."+parent)
			}
		}
	}
	for _, host := range hosts {
		if found, ok := x.coveringPorts(host, parts.first, parts.last); ok && found.Covers(rule) {
			return found, true
		}
	}
	return policy.Rule{}, false
}
