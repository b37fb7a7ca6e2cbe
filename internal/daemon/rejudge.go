package daemon

import (
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/policy"
)

// A place says which rules a sandbox is under. Only a client's profile is known to serve.
type place struct{ project, profile string }

// rulesInForce are the rules of one place, as the files have them now.
type rulesInForce struct {
	*policy.Rules
	files config.Files
	// denials are the place's deny rules and those of every profile, as text.
	denials map[string]bool
}

// Rejudge judges each block where it happened, so a project's rules count and another's do not.
func (s savedRules) Rejudge(blocks []api.Block) []policy.Verdict {
	verdicts := make([]policy.Verdict, len(blocks))
	settings, err := s.settingsFor("")
	if err != nil {
		return verdicts
	}
	saved, err := s.Rules()
	if err != nil {
		return verdicts
	}
	known := map[place]*rulesInForce{}
	for i, block := range blocks {
		at := place{block.Project, settings.Clients[block.Run].Profile}
		rules, seen := known[at]
		if !seen {
			rules = rulesAt(at, settings, saved)
			known[at] = rules
		}
		if rules != nil {
			verdicts[i] = rules.rejudge(block)
		}
	}
	return verdicts
}

// rulesAt returns nil if the place's settings have a fault.
func rulesAt(at place, settings *config.Settings, saved []config.SavedRule) *rulesInForce {
	var err error
	if at.profile != "" {
		settings, err = settings.ForProfile(at.profile)
	} else if at.project != "" {
		settings, err = settings.ForProject(at.project)
	}
	if err != nil {
		return nil
	}
	rules := &rulesInForce{Rules: policy.Compile(settings.Network.Policy), files: settings.Files, denials: map[string]bool{}}
	for _, rule := range settings.Network.Policy.Deny {
		rules.denials[rule.String()] = true
	}
	for _, rule := range saved {
		if rule.Profile != "" && rule.Decision == config.Deny {
			rules.denials[rule.Rule] = true
		}
	}
	return rules
}

func (r *rulesInForce) rejudge(block api.Block) policy.Verdict {
	now := r.Check(block.Wanted())
	// An allow rule in the user's file also widens the strict list there.
	isOutsideOwnList := now.Reason == policy.ReasonNotListed && isIn(r.files.User, now.Source)
	switch {
	case now.Decision == policy.Blocked && !isOutsideOwnList:
		return now
	case r.stands(block):
		return block.Verdict
	case now.Reason == policy.ReasonAllowlist:
		return now
	case block.Reason == policy.ReasonTimeout, block.Reason == policy.ReasonDeclined:
		return policy.Verdict{Decision: policy.Deferred, Reason: block.Reason}
	default:
		return policy.Verdict{Decision: policy.Deferred, Reason: policy.ReasonNotListed}
	}
}

// stands reports whether the block has a cause that still holds, though Check cannot see it.
func (r *rulesInForce) stands(block api.Block) bool {
	switch block.Reason {
	case policy.ReasonNotListed, policy.ReasonTimeout, policy.ReasonDeclined, policy.ReasonOpen:
		return false
	case policy.ReasonDenylist:
		// The rule may be a profile's, or match the host's address. Serve's own port has none.
		isRunsOwn := !isIn(r.files.User, block.Source) && !isIn(r.files.Admin, block.Source)
		return block.Rule == "" || r.denials[block.Rule] || isRunsOwn && block.IsRunning
	case policy.ReasonNetworkOff, policy.ReasonLimit:
		return block.IsRunning
	case policy.ReasonPrivateAddress:
		return block.Host.IsName()
	default:
		return true
	}
}

func isIn(file, source string) bool { return strings.HasPrefix(source, file+":") }
