package proxy

import (
	"strings"

	"github.com/egressbox/egressbox/policy"
)

// The reader of these sentences is often a model inside the sandbox, which can only pass a remedy on.
// They name no file of the host's, and no address that a name led to.

const allowCommand = " To allow it, run this outside the sandbox: egressbox allow "

func adviseAllowing(target policy.Target) string {
	rule := policy.RuleFor(target).String()
	if strings.HasPrefix(rule, "[") {
		rule = "'" + rule + "'" // A shell would expand the brackets.
	}
	return allowCommand + rule
}

// explain gives the reason for a verdict, and a remedy only if that would lift it.
func explain(target policy.Target, verdict policy.Verdict) string {
	switch verdict.Reason {
	case policy.ReasonDenylist:
		if verdict.Rule == "" {
			return "no sandbox may reach it, whatever the rules say."
		}
		return "the deny rule " + verdict.Rule + " matches it. No allow rule overrides that; it must be removed, outside the sandbox." + quoteApprover(verdict)
	case policy.ReasonDeclined:
		return "the request to allow it was declined." + quoteApprover(verdict) + adviseAllowing(target)
	case policy.ReasonTimeout:
		return "nobody answered the request to allow it." + adviseAllowing(target)
	case policy.ReasonRequestRule:
		return "its requests would have to be judged, and they cannot be read here. Start the sandbox again to apply the new settings."
	case policy.ReasonNetworkOff:
		return "the network is switched off. To switch it on, start the sandbox with --network filtered"
	case policy.ReasonLimit:
		return "too many requests are waiting for approval." + adviseAllowing(target)
	case policy.ReasonPrivateAddress:
		addr, _ := target.Host.Addr()
		return explainAddress(target, policy.Address{IP: addr})
	}
	return "it is not on the allowlist." + adviseListing(target, verdict)
}

func quoteApprover(verdict policy.Verdict) string {
	if verdict.Explanation == "" {
		return ""
	}
	return ` The approver said: "` + verdict.Explanation + `".`
}

func adviseListing(target policy.Target, verdict policy.Verdict) string {
	switch {
	case verdict.Reason != policy.ReasonNotListed:
		return ""
	case verdict.Source != "": // a ceiling's
		return " strictAllowlist is set, so only the settings file that sets it can allow " + policy.RuleFor(target).String()
	}
	return adviseAllowing(target)
}

// explainAddress asks the policy what would open the address, since the policy keeps its classes to itself.
func explainAddress(target policy.Target, address policy.Address) string {
	opens := func(settings policy.Settings) bool {
		return policy.Compile(settings).CheckAddress(target, address).Allows()
	}
	literal := policy.Target{Host: policy.HostFromAddr(address.IP), Port: target.Port}
	it := "it is"
	if target.Host.IsName() {
		it = "it leads to"
	}
	switch {
	case !opens(policy.Settings{Allow: []policy.Rule{policy.RuleFor(literal)}}):
		return it + " an address that no rule can allow."
	case address.IP.IsLinkLocalUnicast():
		return it + " a link-local address, which may serve the machine's cloud credentials. Only a rule for that address allows it."
	case !target.Host.IsName():
		return "it is a private or local address." + adviseAllowing(target)
	case literal.Host.IsLocalhost():
		return "it leads to the host's loopback." + adviseAllowing(literal)
	case opens(policy.Settings{Private: []policy.Rule{policy.RuleFor(target)}}):
		return "it leads to a private address. To allow it, add " + policy.RuleFor(target).String() + " to network.allowPrivate in the settings, outside the sandbox."
	}
	return "it leads to a local address, which needs an allow rule of its own. To see the address, run this outside the sandbox: egressbox log --blocked"
}
