package proxy

import (
	"context"
	"net/netip"
	"strings"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/policy"
)

// A spelling is what a client said of a name beyond the name itself. It narrows where the name leads.
type spelling struct {
	rooted bool // no search list applies
	// address is set if the client gave that in place of the name, and foundAs is then the name that has it.
	address netip.Addr
	foundAs policy.Host
}

// interpret returns the target that is judged for the one that a client wrote as text.
func (p *Proxy) interpret(ctx context.Context, target policy.Target, text string) (policy.Target, spelling) {
	if addr, ok := target.Host.Addr(); ok {
		if known, ok := p.nameAt(addr, target.Port); ok {
			return policy.Target{Host: known.name, Port: target.Port}, spelling{address: addr, foundAs: known.foundAs}
		}
		return target, spelling{}
	}
	if strings.HasSuffix(text, ".") || strings.Contains(text, ".:") {
		// Credentials for a name go to one machine, however it is spelt.
		return target, spelling{rooted: !p.isClaimed(target)}
	}
	for _, name := range p.expansions.FullNames(target) {
		full := policy.Target{Host: name, Port: target.Port}
		if p.upstreamFor(target) != nil || p.upstreamFor(full) != nil || !p.abbreviates(target.Host, full) {
			break
		}
		if _, _, err := p.resolve(ctx, name, spelling{rooted: true}); !hostlookup.IsNotFound(err) {
			return full, spelling{rooted: true}
		}
	}
	return target, spelling{}
}

// authority is the URL's, by which connections are pooled. So it differs wherever the machine may.
func (r *route) authority(scheme string) string {
	target := r.target
	switch {
	case r.intercept || r.upstream != nil:
	case r.spelling.address.IsValid():
		target.Host = policy.HostFromAddr(r.spelling.address)
	case r.spelling.rooted && target.Host.IsName():
		name := target.Host.String()
		return name + "." + strings.TrimPrefix(authorityOf(target, scheme), name)
	}
	return authorityOf(target, scheme)
}
