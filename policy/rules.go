// Package policy decides which hosts a sandbox may reach. It does no I/O.
//
//	rule, err := policy.ParseAllowRule("*.example.com:443")
//	rules := policy.Compile(policy.Settings{Allow: []policy.Rule{rule}})
//	target, err := policy.ParseTarget("api.example.com", 443)
//	allowed := rules.Check(target).Allows()
//
// For the whole job of running a command, see [github.com/egressbox/egressbox].
//
// Parse what a client sent with [ParseHost] or [ParseTarget], and what a person
// wrote with [ParseAllowRule] or [ParseDenyRule]. [Compile] turns rules into a
// [Decider]. Deny wins, and an empty allowlist allows nothing.
package policy

import (
	"context"
	"net/netip"
)

// A Mode says what becomes of a host that no rule names.
type Mode string

// The modes. Any other value filters.
const (
	Filtered Mode = "filtered" // it is left to an approver
	Off      Mode = "off"      // nothing is allowed, whatever the rules say
	Open     Mode = "open"     // it is allowed if it is public
)

// Settings is what [Compile] works from.
type Settings struct {
	Mode  Mode
	Allow []Rule
	Deny  []Rule
	// Private holds the names that may resolve to private or CGNAT addresses.
	Private []Rule
	// Ceilings bound what Allow, Open and approvers can allow.
	Ceilings []Ceiling
}

// A Ceiling blocks every target that none of its rules matches. It allows nothing itself.
type Ceiling struct {
	Rules  []Rule
	Source string
}

// Rules is a [Decider] that follows fixed rules and asks nobody.
type Rules struct {
	mode                 Mode
	allow, deny, private index
	ceilings             []indexedCeiling
}

type indexedCeiling struct {
	index
	source string
}

// Compile indexes the rules, so that a check costs the same however many there are.
func Compile(settings Settings) *Rules {
	rules := &Rules{
		mode:    settings.Mode,
		allow:   newIndex(settings.Allow),
		deny:    newIndex(settings.Deny),
		private: newIndex(settings.Private),
	}
	for _, ceiling := range settings.Ceilings {
		rules.ceilings = append(rules.ceilings, indexedCeiling{newIndex(ceiling.Rules), ceiling.Source})
	}
	return rules
}

// Check returns Deferred for a target that no rule decides. A look-up gets the
// best verdict of any of its ports.
func (r *Rules) Check(target Target) Verdict {
	switch {
	case !target.Host.IsValid():
		return Block(ReasonInvalidHost)
	case r.mode == Off:
		return Block(ReasonNetworkOff)
	case target.Port == 0:
		return r.checkAnyPort(target.Host)
	default:
		return r.checkPort(target.Host, target.Port)
	}
}

// Decide is Check, with Blocked in place of Deferred.
func (r *Rules) Decide(_ context.Context, target Target) Verdict {
	verdict := r.Check(target)
	if !verdict.Allows() {
		verdict.Decision = Blocked
	}
	return verdict
}

func (r *Rules) checkPort(host Host, port uint16) Verdict {
	if entry, ok := r.deny.at(denyQuery(host), port); ok {
		return entry.rule.verdict(Blocked, ReasonDenylist)
	}
	q, class := allowQuery(host)
	if class == unusable {
		return Block(ReasonPrivateAddress)
	}
	for _, ceiling := range r.ceilings {
		if _, ok := ceiling.at(q, port); !ok {
			return Verdict{Decision: Blocked, Reason: ReasonNotListed, Source: ceiling.source}
		}
	}
	if entry, ok := r.allow.at(q, port); ok {
		return entry.rule.verdict(Allowed, ReasonAllowlist)
	}
	switch {
	case class != public && !host.IsLocalhost():
		return Block(ReasonPrivateAddress)
	case class == public && r.mode == Open:
		return Verdict{Decision: Allowed, Reason: ReasonOpen}
	default:
		return Verdict{Decision: Deferred, Reason: ReasonNotListed}
	}
}

// checkAnyPort visits one port of each range over which the verdict cannot change.
func (r *Rules) checkAnyPort(host Host) Verdict {
	var best Verdict
	for port := allPorts.first; ; {
		verdict := r.checkPort(host, port)
		// A name that is listed for one port would resolve without the open network too.
		if verdict.Reason == ReasonAllowlist {
			return verdict
		}
		if best.Decision == "" || verdict.Allows() || best.Decision == Blocked && verdict.Decision == Deferred {
			best = verdict
		}
		last := r.lastPortWithSameVerdict(host, port)
		if last == allPorts.last {
			return best
		}
		port = last + 1
	}
}

func (r *Rules) lastPortWithSameVerdict(host Host, port uint16) uint16 {
	if entry, ok := r.deny.at(denyQuery(host), port); ok {
		return entry.last
	}
	last := allPorts.last
	q, _ := allowQuery(host)
	stopAtEdge := func(x index) {
		if entry, ok := x.from(q, port); ok && entry.first > port {
			last = min(last, entry.first-1)
		} else if ok {
			last = min(last, entry.last)
		}
	}
	stopAtEdge(r.allow)
	for _, ceiling := range r.ceilings {
		stopAtEdge(ceiling.index)
	}
	return last
}

// CheckAddress allows a public address that no range denies. Any other address
// needs a rule of its own, or for a private one a name in [Settings.Private].
// With port 0 it allows only a public address that is not denied on every port.
func (r *Rules) CheckAddress(target Target, address Address) Verdict {
	host := HostFromAddr(address.IP)
	if !host.IsValid() {
		return Block(ReasonInvalidHost)
	}
	if entry, ok := r.deny.throughout(denyQuery(host), target.ports()); ok {
		return entry.rule.verdict(Blocked, ReasonDenylist)
	}
	_, class := allowQuery(host)
	switch {
	case class == public && !address.Own, host.IsLocalhost() && target.Host.IsLocalhost():
		return Verdict{Decision: Allowed, Reason: ReasonAllowlist}
	case class == private && !address.Own:
		if entry, ok := r.private.at(query{name: target.Host.name}, target.Port); ok {
			return entry.rule.verdict(Allowed, ReasonAllowlist)
		}
	}
	if verdict := r.checkPort(host, target.Port); verdict.Reason == ReasonAllowlist {
		return verdict
	}
	return Block(ReasonPrivateAddress)
}

// denyQuery holds every address that host might stand for.
func denyQuery(host Host) query {
	if host.IsLocalhost() {
		return query{name: host.name, addrs: [2]netip.Addr{loopback4, loopback6}}
	}
	inner, _ := embeddedIPv4(host.addr)
	return query{name: host.name, addrs: [2]netip.Addr{host.addr, inner}}
}

// allowQuery keeps a wide range from opening loopback or link-local addresses by accident.
func allowQuery(host Host) (query, class) {
	if host.IsName() {
		return query{name: host.name}, public
	}
	q := query{name: host.name, addrs: [2]netip.Addr{host.addr}}
	if host.IsLocalhost() {
		q.addrs[0] = loopback4
	}
	found := classify(q.addrs[0])
	if found.class == loopback || found.class == linkLocal {
		q.minBits = found.prefix.Bits()
	}
	return q, found.class
}
