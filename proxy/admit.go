package proxy

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/internal/namesearch"
	"github.com/egressbox/egressbox/internal/originctx"
	"github.com/egressbox/egressbox/policy"
)

// A route is how to reach an allowed target.
type route struct {
	target    policy.Target
	spelling  spelling
	foundAs   policy.Host // the name that has the addresses
	verdict   policy.Verdict
	epoch     uint64           // when it was judged
	addresses []policy.Address // each one allowed; not dialled if there is an upstream
	upstream  *url.URL
	intercept bool
	hint      string // the Interceptor's
}

// parseTarget is the one place where a client's text becomes a target.
func (p *Proxy) parseTarget(text string, defaultPort uint16) (policy.Target, error) {
	target, err := policy.ParseTarget(text, defaultPort)
	if err != nil {
		return policy.Target{}, err
	}
	if target.Port == 0 {
		return policy.Target{}, errors.New("the port is missing")
	}
	addr, _ := target.Host.Addr()
	if p.options.NameOf == nil || !hostlookup.Synthetic4.Contains(addr) && !hostlookup.Synthetic6.Contains(addr) {
		return target, nil
	}
	name, known := p.options.NameOf(addr)
	if !known {
		return target, errors.New("no name has been given the address " + addr.String())
	}
	return policy.Target{Host: name, Port: target.Port}, nil
}

// open starts a flow to the HOST[:PORT] that c asked for. It ends when c closes.
func (p *Proxy) open(ctx context.Context, c *client, text string, defaultPort uint16) (*flow, *refusal) {
	target, err := p.parseTarget(text, defaultPort)
	if err != nil {
		refused := invalidHost(err)
		p.server.emit(c, c.via, target, refused.verdict, refused.detail)
		return nil, refused
	}
	target, spelt := p.interpret(ctx, target, text)
	f, refused := p.newFlow(ctx, c, c.via, target, false)
	if f != nil {
		f.spelling = spelt
	}
	if c.flow.Store(f); f != nil && c.closed.Load() {
		f.end()
	}
	return f, refused
}

// admit takes the decision on a flow and reports it. If it has to wait for an
// approver, it watches waiting, which may be nil, for a hang-up.
func (f *flow) admit(waiting *client) (*route, *refusal) {
	p := f.proxy
	r := &route{target: f.target, spelling: f.spelling, epoch: p.epoch.Load()}
	r.verdict = f.decide(waiting)
	if !r.verdict.Allows() {
		return nil, f.report(blocked(f.target, r.verdict))
	}
	if p.options.Interceptor != nil {
		handling, hint := p.options.Interceptor.Handling(f.target)
		if handling != Tunnel && handling != Intercept {
			return nil, f.report(notInterceptable(f.target, hint))
		}
		r.intercept, r.hint = handling == Intercept, hint
	}
	refused := p.resolveRoute(f.ctx, r)
	if refused == nil {
		refused = f.recordGrant(r.epoch, func(g *grant) { g.verdict, g.foundAs = r.verdict, r.foundAs })
	}
	if refused == nil || refused.verdict.Decision == "" {
		var detail string
		if r.spelling.address.IsValid() {
			detail = r.spelling.address.String()
		}
		if meter := p.server.emit(f.client, f.via, f.target, r.verdict, detail); meter != nil {
			f.startTally(meter)
		}
	}
	if refused != nil {
		return nil, f.report(refused)
	}
	return r, nil
}

func (f *flow) decide(waiting *client) policy.Verdict {
	decider := f.proxy.options.Decider
	if decider.Check(f.target).Decision != policy.Deferred {
		return decider.Decide(f.ctx, f.target)
	}
	if waiting != nil {
		defer waiting.watchHangUp(f.cancel)()
	}
	return decider.Decide(originctx.With(f.ctx, f.client.origin()), f.target)
}

// resolveRoute fills in the upstream proxy or the allowed addresses.
func (p *Proxy) resolveRoute(ctx context.Context, r *route) *refusal {
	host := r.target.Host
	r.upstream, r.addresses, r.foundAs = p.upstreamFor(r.target), nil, host
	if r.upstream != nil && host.IsName() {
		return nil
	}
	addrs, foundAs, err := p.resolve(ctx, host, r.spelling)
	if denied, ok := errors.AsType[*namesearch.DeniedError](err); ok {
		return blockedAs(r.target, denied.Name, denied.Verdict)
	} else if err != nil {
		return failure(r.target, err)
	}
	if refused := p.checkExpansion(r.target, foundAs); refused != nil {
		return refused
	}
	r.foundAs = foundAs
	own, err := p.own.current()
	if err != nil {
		p.server.notices.Send("the proxy cannot list this machine's addresses, so it dials nothing: " + err.Error())
		return badGateway("proxy_internal_error", "the proxy cannot tell whether "+r.target.String()+" is safe to dial")
	}
	var refused *refusal
	for _, addr := range addrs {
		address := policy.Address{IP: addr, Own: own[addr]}
		if verdict := p.options.Decider.CheckAddress(r.target, address); verdict.Allows() {
			r.addresses = append(r.addresses, address)
		} else if refused == nil {
			refused = blockedAddress(r.target, address, verdict)
		}
	}
	if len(r.addresses) == 0 {
		return refused
	}
	if r.addresses[0].IsLocal() {
		r.upstream = nil
	}
	return nil
}

func (p *Proxy) upstreamFor(target policy.Target) *url.URL {
	if p.options.Upstream == nil || target.Host.IsLocalhost() || strings.HasSuffix(target.Host.String(), ".localhost") {
		return nil
	}
	return p.options.Upstream(target)
}

// checkExpansion holds a short name to what was said of the full one. The look-up serves every port, so it could not.
func (p *Proxy) checkExpansion(target policy.Target, foundAs policy.Host) *refusal {
	if foundAs == target.Host || !foundAs.IsValid() {
		return nil
	}
	full := policy.Target{Host: foundAs, Port: target.Port}
	if verdict := p.options.Decider.Check(full); namesearch.IsRefusal(verdict) || verdict.Reason == policy.ReasonRequestRule {
		return blockedAs(target, foundAs, verdict)
	}
	if p.isClaimed(full) {
		return notInterceptable(target, "it stands for "+foundAs.String()+", whose requests are judged; use that name, and allow it")
	}
	return nil
}

// checkAuthority judges a name that a client uses inside a tunnel. It asks nobody.
func (f *flow) checkAuthority(r *route, authority string) *refusal {
	p := f.proxy
	if authority == "" && !r.intercept {
		return nil
	}
	named, err := p.parseTarget(authority, f.target.Port)
	if err != nil {
		return nameMismatch(f.target, "it names an invalid host")
	}
	if addr, ok := named.Host.Addr(); ok && addr == r.spelling.address || p.abbreviates(named.Host, f.target) {
		named.Host = f.target.Host
	}
	if named.Host == f.target.Host && (!r.intercept || named.Port == f.target.Port) {
		return nil
	}
	if r.intercept {
		return triedName(f.target, named.Host, "it names "+named.String())
	}
	named.Port = f.target.Port
	if p.isClaimed(named) || p.isClaimed(policy.Target{Host: named.Host, Port: httpsPort}) {
		return triedName(f.target, named.Host, "it names "+named.Host.String()+", which must be reached directly")
	}
	if r.isAllowedByAddress() {
		return nil
	}
	epoch := p.epoch.Load()
	if verdict := p.options.Decider.Check(named); !verdict.Allows() {
		return namesAnother(f.target, named, verdict)
	}
	return f.recordGrant(epoch, func(g *grant) {
		// A head can name two hosts. Older names belong to requests that are over.
		g.aliases = append([]policy.Host{named.Host}, g.aliases[:min(len(g.aliases), 1)]...)
	})
}

// abbreviates reports whether a search list expands short to the target's name. A shared
// front end would route by short, so it must not be a name that is denied or must be intercepted.
func (p *Proxy) abbreviates(short policy.Host, target policy.Target) bool {
	if !short.IsName() || !strings.HasPrefix(target.Host.String(), short.String()+".") {
		return false
	}
	named := policy.Target{Host: short, Port: target.Port}
	expands := slices.Contains(p.search.Bases(target.Host.String()), short.String()) ||
		!strings.Contains(short.String(), ".") && slices.Contains(p.expansions.Candidates(short), target.Host)
	return expands && !namesearch.IsRefusal(p.options.Decider.Check(named)) && !p.isClaimed(named) && !p.isClaimed(policy.Target{Host: short, Port: httpsPort})
}

func (p *Proxy) isClaimed(target policy.Target) bool {
	if p.options.Interceptor == nil {
		return false
	}
	handling, _ := p.options.Interceptor.Handling(target)
	return handling != Tunnel
}

// isAllowedByAddress reports whether someone allowed this very address, whatever it serves.
func (r *route) isAllowedByAddress() bool {
	return !r.target.Host.IsName() && r.verdict.Reason != policy.ReasonOpen
}
