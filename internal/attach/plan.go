package attach

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/policy"
)

// unlisted is the name, in the log, of the sources that no entry of "clients" covers.
const unlisted = "unlisted"

// A profile is what the settings say of the clients that share it.
type profile struct {
	settings, atStart *config.Settings
	rules             *policy.Rules
	upstream          egress.Upstream
}

// A role is what a source address is taken for.
type role struct {
	// name is that of an entry of "clients", or empty.
	name    string
	profile *profile
}

// A plan is one reading of the settings.
type plan struct {
	// standard is the profile of the flags, which holds unless a gateway's clients are listed.
	standard *profile
	profiles map[string]*profile
	listed   map[netip.Prefix]role
	// lengths are those of the listed ranges, the longest first.
	lengths          []int
	refusesStrangers bool
	notices          []string
}

func newPlan(settings *config.Settings, isGateway bool) (_ *plan, err error) {
	p := &plan{listed: map[netip.Prefix]role{}, profiles: map[string]*profile{}}
	if p.standard, err = p.add(settings); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Clients)) {
		entry := settings.Clients[name]
		if !isGateway || len(entry.Addresses) == 0 {
			continue
		}
		if p.profiles[entry.Profile] == nil {
			own, err := settings.ForProfile(entry.Profile)
			if err == nil {
				_, err = p.add(own)
			}
			if err != nil {
				return nil, fmt.Errorf("client %q: %w", name, err)
			}
		}
		for _, prefix := range entry.Addresses {
			p.listed[prefix.Masked()], p.lengths = role{name, p.profiles[entry.Profile]}, append(p.lengths, prefix.Bits())
		}
	}
	slices.SortFunc(p.lengths, func(a, b int) int { return cmp.Compare(b, a) })
	p.lengths, p.refusesStrangers = slices.Compact(p.lengths), len(p.listed) > 0
	return p, nil
}

func (p *plan) add(settings *config.Settings) (*profile, error) {
	upstream, err := egress.FindUpstream(settings.Network)
	p.profiles[settings.Profile] = &profile{settings, settings, policy.Compile(settings.Network.Policy), upstream}
	p.notices = append(p.notices, settings.Notices...)
	return p.profiles[settings.Profile], err
}

// roleOf goes by the narrowest range. A stranger's role has no profile, and so no way out.
func (p *plan) roleOf(source netip.Addr) role {
	if !p.refusesStrangers {
		return role{profile: p.standard}
	}
	for _, length := range p.lengths {
		if prefix, err := source.Prefix(length); err == nil && p.listed[prefix].profile != nil {
			return p.listed[prefix]
		}
	}
	return role{name: unlisted}
}

func (r role) isSameAs(other role) bool {
	return r.name == other.name && (r.profile == nil) == (other.profile == nil) && (r.profile == nil || r.profile.settings.Profile == other.profile.settings.Profile)
}
