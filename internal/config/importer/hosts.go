package importer

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/policy"
)

type hostRule struct {
	policy.Rule
	from entry
}

type hostDraft struct {
	allowed, denied []hostRule
	// doubted hold all that a restriction with no equal could match.
	doubted  []hostRule
	sockets  []entry
	withheld bool
}

func (d *draft) allowHosts(entries ...entry) {
	for _, e := range entries {
		rule, err := policy.ParseAllowRule(e.text)
		switch {
		case strings.Contains(e.text, "/") || hasInnerStar(e.text):
			// We would match hosts by it that the other tool does not.
			d.notef("%s: left out; only a host or *.DOMAIN means the same in both tools", e)
		case err != nil:
			d.notef("%s: left out; %v", e.key, err)
		default:
			d.hosts.allowed = append(d.hosts.allowed, hostRule{rule, e})
		}
	}
}

// allowHostsOrAll is for a tool in which * allows every host.
func (d *draft) allowHostsOrAll(entries ...entry) {
	for _, e := range entries {
		if e.text == "*" {
			d.Isolation.Network = policy.Open
		} else {
			d.allowHosts(e)
		}
	}
}

func (d *draft) denyHosts(entries ...entry) {
	for _, e := range entries {
		rule, err := policy.ParseDenyRule(e.text)
		if err == nil {
			d.hosts.denied = append(d.hosts.denied, hostRule{rule, e})
		}
		// Elsewhere a star may stand for dots too.
		if host, _ := config.SplitRule(rule); err != nil || host != "*" && hasInnerStar(host) {
			d.doubtHosts(e)
		}
	}
}

// doubtHosts takes away each grant that a pattern could touch.
func (d *draft) doubtHosts(e entry) {
	host := e.text
	if _, rest, isURL := strings.Cut(host, "://"); isURL {
		host = rest
	}
	host, _, _ = strings.Cut(host, "/")
	if _, err := netip.ParseAddr(host); err == nil && host != e.text {
		host = "*" // a faulty range
	}
	scopes := []string{host}
	if last := strings.LastIndexAny(host, "*?]}"); last >= 0 || strings.HasPrefix(host, ".") {
		_, domain, _ := strings.Cut(host[last+1:], ".")
		scopes = []string{"*." + domain, domain}
	}
	for _, scope := range scopes {
		rule, err := policy.ParseDenyRule(scope)
		if err != nil {
			rule, _ = policy.ParseDenyRule("*")
		}
		d.hosts.doubted = append(d.hosts.doubted, hostRule{rule, e})
	}
	d.notef("%s: %s, so no host that it could match is allowed", e, noEqual)
}

// useProxy is for a proxy that all traffic must pass, and that may filter it.
func (d *draft) useProxy(proxy value) {
	address := proxy.text()
	switch current := d.Network.UpstreamProxy; {
	case sensitive.Value(address) || !accepts(d.job, "network", "upstreamProxy", address) || current != "" && current != address:
		d.withhold(toHosts, proxy.key, "this proxy may filter them; set network.upstreamProxy yourself, to one URL")
	default:
		d.Network.UpstreamProxy = address
	}
}

// allowSockets is for a list that the other tool follows only on macOS.
func (d *draft) allowSockets(entries []entry, all bool) {
	d.Network.AllowAllUnixSockets = d.Network.AllowAllUnixSockets || all
	for _, e := range entries {
		if all || d.system == "darwin" {
			d.hosts.sockets = append(d.hosts.sockets, e)
		} else {
			d.notef("%s: left out; it opens nothing on this system, but would here; add it to network.allowUnixSockets if you mean it", e)
		}
	}
}

func (d *draft) finishHosts() {
	h := &d.hosts
	if d.Isolation.Network == policy.Open && (h.withheld || len(h.doubted) > 0) {
		d.Isolation.Network = ""
		d.notef("the network is filtered in place of open, since a restriction of it has no equal")
	}
	if h.withheld {
		d.Network.AllowAllUnixSockets, d.Isolation.AllowTrustService = false, false
		return
	}
	for _, grant := range h.allowed {
		if i := slices.IndexFunc(h.doubted, func(doubt hostRule) bool { return doubt.Overlaps(grant.Rule) }); i >= 0 {
			d.notef("%s: left out, because of %s", grant.from, h.doubted[i].from)
		} else if i := slices.IndexFunc(h.denied, func(denial hostRule) bool { return denial.Covers(grant.Rule) }); i >= 0 {
			d.notef("%s: left out; %s covers it, and a denial wins", grant.from, h.denied[i].from)
		} else {
			addOnce(&d.Network.AllowedDomains, grant.String())
		}
	}
	for _, socket := range h.sockets {
		if path, ok := d.grantedPath(socket); ok {
			addOnce(&d.Network.AllowUnixSockets, d.spell(path))
		}
	}
}

func isAddress(rule policy.Rule) bool {
	host, _ := config.SplitRule(rule)
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost"
}

func hasInnerStar(host string) bool { return strings.Contains(strings.TrimPrefix(host, "*."), "*") }
