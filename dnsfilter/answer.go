package dnsfilter

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/policy"
)

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// answer never waits. Where the network must be asked it returns a function that
// does so in place of a result, and the caller must call that once.
func (f *Filter) answer(query *dns.Msg) (result, func() result) {
	if rcode := checkForm(query); rcode != dns.RcodeSuccess {
		return result{rcode: rcode}, nil
	}
	question := query.Question[0]
	// Names arrive with odd bytes escaped, and ParseHost refuses the backslash.
	name := strings.ToLower(strings.TrimSuffix(question.Name, "."))
	host, err := policy.ParseHost(name)
	switch {
	case name == "":
		return result{}, nil
	case err != nil:
		return blocked(policy.Event{Verdict: policy.Block(policy.ReasonInvalidHost), Detail: fmt.Sprintf("%.100s", name)}), nil
	case isUnder(name, "in-addr.arpa"), isUnder(name, "ip6.arpa"):
		return f.reverse(question, name), nil
	case isUnder(name, "localhost"), host.IsLocalhost() && name != policy.HostAlias:
		return result{records: addressRecords(question, loopback4, netip.IPv6Loopback())}, nil
	case host.IsName() && isForwarded(question.Qtype):
		return f.answerRecords(question, host)
	default:
		return f.answerAddress(question, host)
	}
}

func isUnder(name, zone string) bool { return name == zone || strings.HasSuffix(name, "."+zone) }

func isForwarded(qtype uint16) bool {
	return qtype == dns.TypeSRV || qtype == dns.TypeTXT || qtype == dns.TypeMX
}

// check returns a decision that is one of the three, whatever the Decider says.
func (f *Filter) check(host policy.Host) policy.Event {
	verdict := f.options.Decider.Check(policy.Target{Host: host})
	if !verdict.Allows() && verdict.Decision != policy.Deferred {
		verdict.Decision = policy.Blocked
	}
	return policy.Event{Host: host, Verdict: verdict}
}

func (f *Filter) answerAddress(question dns.Question, host policy.Host) (result, func() result) {
	event := f.check(host)
	if event.Decision == policy.Blocked {
		return blocked(event), nil
	}
	if literal, ok := host.Addr(); ok {
		return result{records: addressRecords(question, literal), event: event}, nil
	}
	if host.IsLocalhost() {
		return result{records: addressRecords(question, aliasAddress), event: event}, nil
	}
	// AAAA waits too: clients misreport a name that is missing for one family only.
	wantsAddress := question.Qtype == dns.TypeA || question.Qtype == dns.TypeAAAA
	if !event.Allows() || !wantsAddress || f.options.Proxied != nil && f.options.Proxied(host) {
		return f.synthesize(question, event, true), nil
	}
	if exists, known := f.existence.get(host); known {
		return f.synthesize(question, event, exists), nil
	}
	return f.asyncLookup(event, func(ctx context.Context) (result, error) {
		exists, err := f.existence.find(ctx, f.options.Resolver, host)
		return f.synthesize(question, event, exists), err
	})
}

func (f *Filter) synthesize(question dns.Question, event policy.Event, exists bool) result {
	if !exists {
		return result{rcode: dns.RcodeNameError, event: event}
	}
	if question.Qtype != dns.TypeA {
		return result{event: event}
	}
	addr, err := f.names.assign(event.Host, event.Allows())
	if err != nil {
		return overLimit(event.Host, err.Error())
	}
	return result{records: addressRecords(question, addr), event: event}
}

func (f *Filter) answerRecords(question dns.Question, host policy.Host) (result, func() result) {
	event := f.check(host)
	isRefused := event.Reason == policy.ReasonDenylist || event.Reason == policy.ReasonDeclined
	if domain, ok := serviceDomain(host); ok && !event.Allows() && !isRefused {
		event = f.check(domain)
	}
	event.Detail = dns.Type(question.Qtype).String() + " records"
	switch event.Decision {
	case policy.Allowed:
		return f.asyncLookup(event, func(ctx context.Context) (result, error) {
			forwarded, err := f.forward(ctx, question, host)
			forwarded.event = event
			return forwarded, err
		})
	case policy.Deferred:
		return result{extendedError: extendedError(dns.ExtendedErrorCodeFiltered, event.Detail+" need an allow rule"), event: event}, nil
	default:
		return blocked(event), nil
	}
}

// asyncLookup takes a slot for lookUp, or refuses the query if none is free.
func (f *Filter) asyncLookup(event policy.Event, lookUp func(context.Context) (result, error)) (result, func() result) {
	if !f.lookups.TryAcquire(1) {
		return overLimit(event.Host, fmt.Sprintf("more than %d look-ups at once", maxLookups)), nil
	}
	return result{}, func() result {
		defer f.lookups.Release(1)
		ctx, cancel := context.WithTimeout(f.ctx, lookupTimeout)
		defer cancel()
		found, err := lookUp(ctx)
		if err != nil {
			failure := extendedError(dns.ExtendedErrorCodeNetworkError, "the name is allowed, but the host's resolver failed")
			return result{rcode: dns.RcodeServerFailure, extendedError: failure, event: event}
		}
		return found
	}
}

func (f *Filter) reverse(question dns.Question, name string) result {
	octets := strings.Split(strings.TrimSuffix(name, ".in-addr.arpa"), ".")
	slices.Reverse(octets)
	addr, _ := netip.ParseAddr(strings.Join(octets, ".")) // the zero address has no name
	host, found := f.NameOf(addr)
	target := host.String()
	switch {
	case addr == loopback4, name == "1"+strings.Repeat(".0", 31)+".ip6.arpa":
		target = "localhost"
	case addr == aliasAddress:
		target = policy.HostAlias
	case !found:
		return result{rcode: dns.RcodeNameError}
	}
	if question.Qtype != dns.TypePTR {
		return result{}
	}
	return result{records: []dns.RR{&dns.PTR{Hdr: header(question), Ptr: target + "."}}}
}

func blocked(event policy.Event) result {
	why := extendedError(dns.ExtendedErrorCodeBlocked, "blocked ("+string(event.Reason)+")")
	return result{rcode: dns.RcodeNameError, extendedError: why, event: event}
}

func overLimit(host policy.Host, detail string) result {
	return result{
		rcode:         dns.RcodeRefused,
		extendedError: extendedError(dns.ExtendedErrorCodeProhibited, detail),
		event:         policy.Event{Host: host, Verdict: policy.Block(policy.ReasonLimit), Detail: detail},
	}
}
