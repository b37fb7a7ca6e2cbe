package policy

import (
	"fmt"
	"net/netip"
	"strconv"
)

type ruleKind uint8

const (
	matchNothing ruleKind = iota
	matchName             // localhost is a name
	matchSubdomains
	matchRange
	matchEverything
)

// A pattern is the host part of a rule.
type pattern struct {
	kind   ruleKind
	name   string // may hold one star
	prefix netip.Prefix
}

type portRange struct{ first, last uint16 }

var allPorts = portRange{1, 65535}

func (r portRange) contains(other portRange) bool {
	return r.first <= other.first && other.last <= r.last
}

// A Rule matches hosts and ports. The zero Rule matches nothing.
type Rule struct {
	pattern pattern
	ports   portRange
	// Source says where the rule was written, such as "sandbox.json:12".
	Source string
}

// RuleFor returns the rule that an approval of target stands for: the bare host
// for a look-up and for ports 80 and 443, else the host and the port. A rule
// for a connection to localhost always has its port.
func RuleFor(target Target) Rule {
	rule := Rule{pattern: patternFor(target.Host), ports: portRange{target.Port, target.Port}}
	isWeb := target.Port == 80 || target.Port == 443
	if target.Port == 0 || isWeb && !rule.pattern.isLoopback() {
		rule.ports = allPorts
	}
	return rule
}

func patternFor(host Host) pattern {
	switch {
	case host.addr.IsValid():
		return pattern{kind: matchRange, prefix: netip.PrefixFrom(host.addr, host.addr.BitLen())}
	case host.IsValid():
		return pattern{kind: matchName, name: host.name}
	default:
		return pattern{}
	}
}

// String returns the rule in its plain spelling, which parses to the same rule.
func (r Rule) String() string {
	host := r.pattern.String()
	if r.ports == allPorts || r.pattern.kind == matchNothing {
		return host
	}
	if r.pattern.prefix.Addr().Is6() {
		host = "[" + host + "]"
	}
	if r.ports.first == r.ports.last {
		return host + ":" + strconv.Itoa(int(r.ports.first))
	}
	return fmt.Sprintf("%s:%d-%d", host, r.ports.first, r.ports.last)
}

func (p pattern) String() string {
	switch p.kind {
	case matchSubdomains:
		return "*." + p.name
	case matchRange:
		if p.prefix.IsSingleIP() {
			return p.prefix.Addr().String()
		}
		return p.prefix.String()
	case matchEverything:
		return "*"
	default:
		return p.name
	}
}

func (p pattern) isLocalhost() bool { return p.kind == matchName && p.name == localhostName }

func (p pattern) isLoopback() bool {
	return p.isLocalhost() || p.prefix.Addr().IsLoopback() && p.prefix.Bits() >= 8
}

// Matches reports whether the rule names target. A look-up matches on any port.
func (r Rule) Matches(target Target) bool {
	return r.pattern.covers(patternFor(target.Host)) &&
		(target.Port == 0 || r.ports.contains(portRange{target.Port, target.Port}))
}

// Covers reports whether r matches everything that other matches.
func (r Rule) Covers(other Rule) bool {
	return r.pattern.covers(other.pattern) && r.ports.contains(other.ports)
}

func (p pattern) covers(other pattern) bool {
	if other.kind == matchNothing {
		return false
	}
	switch p.kind {
	case matchEverything:
		return true
	case matchName, matchSubdomains:
		longer, below, agreed := alignLabels(p.name, other.name, labelCovers)
		return agreed && longer == "" && (below == "" && p.kind == other.kind || below != "" && p.kind == matchSubdomains)
	case matchRange:
		if other.isLocalhost() {
			return p.prefix.Contains(loopback4)
		}
		return p.prefix.Contains(other.prefix.Addr()) && p.prefix.Bits() <= other.prefix.Bits()
	default:
		return false
	}
}

// Overlaps reports whether some target matches both rules.
func (r Rule) Overlaps(other Rule) bool {
	return r.pattern.overlaps(other.pattern) && r.ports.first <= other.ports.last && other.ports.first <= r.ports.last
}

func (p pattern) overlaps(other pattern) bool {
	if p.name == "" || other.name == "" {
		return p.covers(other) || other.covers(p)
	}
	rest, otherRest, agreed := alignLabels(p.name, other.name, labelsOverlap)
	switch {
	case rest != "":
		return other.kind == matchSubdomains
	case otherRest != "":
		return p.kind == matchSubdomains
	default:
		return agreed && p.kind == other.kind
	}
}

// LocalhostPorts returns the ports of a localhost rule.
func (r Rule) LocalhostPorts() (first, last uint16, ok bool) {
	return r.ports.first, r.ports.last, r.pattern.isLocalhost()
}
