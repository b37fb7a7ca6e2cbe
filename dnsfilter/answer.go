package dnsfilter

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/internal/namesearch"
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
	name := nameIn(question)
	mayBeExpansion := f.searches.see(name)
	// Names arrive with odd bytes escaped, and ParseHost refuses the backslash.
	host, err := policy.ParseHost(name)
	var event policy.Event
	switch {
	case name == "":
		return result{}, nil
	case err != nil:
		event = policy.Event{Verdict: policy.Block(policy.ReasonInvalidHost), Detail: fmt.Sprintf("%.100s", name)}
	case isUnder(name, "in-addr.arpa"), isUnder(name, "ip6.arpa"):
		return f.reverse(question, name), nil
	case isUnder(name, "localhost"), host.IsLocalhost() && name != policy.HostAlias:
		return result{records: addressRecords(question, loopback4, netip.IPv6Loopback())}, nil
	case host.IsName() && isForwarded(question.Qtype):
		event = f.checkRecords(question, host)
	case question.Qtype == dns.TypeHTTPS:
		event = f.check(httpsOrigin(host)) // The answer is empty, so the prefix reaches no resolver.
	default:
		event = f.check(host)
	}
	if event.Allows() {
		f.searches.seeAllowed(name)
	}
	if fullNames := f.fullNames(question, host); len(fullNames) > 0 {
		return f.answerShortName(question, event, fullNames)
	}
	switch {
	case mayBeExpansion && !event.Allows():
		return refuseExpansion(event), nil
	case event.Decision == policy.Blocked:
		return blocked(event), nil
	case host.IsName() && isForwarded(question.Qtype):
		return f.answerRecords(question, host, event)
	default:
		return f.answerAddress(question, event, mayBeExpansion)
	}
}

func nameIn(question dns.Question) string {
	return strings.ToLower(strings.TrimSuffix(question.Name, "."))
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

// checkRecords lets a domain's rule cover the well-known names below it.
func (f *Filter) checkRecords(question dns.Question, host policy.Host) policy.Event {
	event := f.check(host)
	if domain, ok := serviceDomain(host); ok && !event.Allows() && !namesearch.IsRefusal(event.Verdict) {
		event = f.check(domain)
	} else if ok && event.IsUnlisted() {
		if covering := f.check(domain); covering.Reason == policy.ReasonAllowlist {
			event = covering
		}
	}
	event.Detail = dns.Type(question.Qtype).String() + " records"
	return event
}

func (f *Filter) fullNames(question dns.Question, host policy.Host) []policy.Host {
	if question.Qtype != dns.TypeA && question.Qtype != dns.TypeAAAA {
		return nil
	}
	names := f.expansions.FullNames(policy.Target{Host: host})
	if f.options.Proxied != nil && slices.ContainsFunc(names, f.options.Proxied) {
		return nil // Only the upstream proxy knows which exist.
	}
	return names
}

func (f *Filter) answerAddress(question dns.Question, event policy.Event, mayBeExpansion bool) (result, func() result) {
	host := event.Host
	if literal, ok := host.Addr(); ok {
		return result{records: addressRecords(question, literal), event: event}, nil
	}
	if host.IsLocalhost() {
		return result{records: addressRecords(question, f.inClientsFamily(aliasAddress)), event: event}, nil
	}
	// AAAA waits too: clients misreport a name that is missing for one family only.
	wantsAddress := question.Qtype == dns.TypeA || question.Qtype == dns.TypeAAAA
	if !event.Allows() || !wantsAddress {
		return f.synthesize(question, event, true), nil
	}
	// An address for an expansion that does not exist would end the client's search too soon.
	if f.options.Proxied != nil && f.options.Proxied(host) && (!mayBeExpansion || !f.expandsAllowedName(host)) {
		return f.synthesize(question, event, true), nil
	}
	knowing := func(exists bool) result {
		event.Expansion = mayBeExpansion && !exists
		return f.synthesize(question, event, exists)
	}
	if exists, known := f.existence.get(host); known {
		return knowing(exists), nil
	}
	return f.asyncLookup(question, event, func(ctx context.Context) (result, error) {
		exists, err := f.existence.find(host, func() error { return f.resolve(ctx, host) })
		return knowing(exists), err
	})
}

// resolve returns nil if host has an address.
func (f *Filter) resolve(ctx context.Context, host policy.Host) error {
	_, err := f.expansions.Find(host, func(name policy.Host) error {
		addrs, err := f.options.Resolver.LookupNetIP(ctx, "ip", name.String()+".")
		if err == nil && len(addrs) == 0 {
			return hostlookup.ErrNotFound
		}
		return err
	})
	return err
}

func (f *Filter) synthesize(question dns.Question, event policy.Event, exists bool) result {
	if !exists {
		return result{rcode: dns.RcodeNameError, event: event}
	}
	served := dns.TypeA
	if f.options.IPv6 {
		served = dns.TypeAAAA
	}
	if question.Qtype != served {
		return result{event: event}
	}
	addr, err := f.options.Names.Assign(event.Host, event.Allows())
	if err != nil {
		return overLimit(event.Host, err.Error())
	}
	return result{records: addressRecords(question, f.inClientsFamily(addr)), event: event}
}

func (f *Filter) answerRecords(question dns.Question, host policy.Host, event policy.Event) (result, func() result) {
	if !event.Allows() {
		return result{extendedError: extendedError(dns.ExtendedErrorCodeFiltered, event.Detail+" need an allow rule"), event: event}, nil
	}
	return f.asyncLookup(question, event, func(ctx context.Context) (result, error) {
		var forwarded result
		_, err := f.expansions.Find(host, func(name policy.Host) (err error) {
			if forwarded, err = f.forward(ctx, question, name.String()); forwarded.rcode == dns.RcodeNameError {
				return hostlookup.ErrNotFound
			}
			return err
		})
		if forwarded.event = event; hostlookup.IsNotFound(err) {
			return forwarded, nil
		}
		return forwarded, err
	})
}

// asyncLookup takes a slot for lookUp, or refuses the query if none is free.
func (f *Filter) asyncLookup(question dns.Question, event policy.Event, lookUp func(context.Context) (result, error)) (result, func() result) {
	if !f.lookups.TryAcquire(1) {
		return overLimit(event.Host, fmt.Sprintf("more than %d look-ups at once", maxLookups)), nil
	}
	return result{}, func() result {
		defer f.lookups.Release(1)
		ctx, cancel := context.WithTimeout(f.ctx, lookupTimeout)
		defer cancel()
		found, err := lookUp(ctx)
		f.searches.seeAllowed(nameIn(question))
		if denied, ok := errors.AsType[*namesearch.DeniedError](err); ok {
			return blocked(policy.Event{Host: event.Host, Verdict: denied.Verdict, Detail: denied.Name.String()})
		} else if err != nil {
			failure := extendedError(dns.ExtendedErrorCodeNetworkError, "the name is allowed, but the host's resolver failed")
			return result{rcode: dns.RcodeServerFailure, extendedError: failure, event: event}
		}
		return found
	}
}

func (f *Filter) reverse(question dns.Question, name string) result {
	addr := reversedAddress(name)
	host, found := f.NameOf(addr)
	target := host.String()
	switch {
	case addr == loopback4, addr == netip.IPv6Loopback():
		target = "localhost"
	case asIPv4(addr) == aliasAddress:
		target = policy.HostAlias
	case !found:
		return result{rcode: dns.RcodeNameError}
	}
	if question.Qtype != dns.TypePTR {
		return result{}
	}
	return result{records: []dns.RR{&dns.PTR{Hdr: header(question), Ptr: target + "."}}}
}

// reversedAddress returns the zero address, which has no name, unless name spells a whole one.
func reversedAddress(name string) (addr netip.Addr) {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	if parts := labels[2:]; labels[1] == "in-addr" {
		addr, _ = netip.ParseAddr(strings.Join(parts, "."))
	} else if octets, err := hex.DecodeString(strings.Join(parts, "")); err == nil && len(parts) == 32 {
		addr, _ = netip.AddrFromSlice(octets)
	}
	return addr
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
