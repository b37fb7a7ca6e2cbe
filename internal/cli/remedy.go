package cli

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

const forGood = ", or for good with: "

func describeBlock(event policy.Event, remedy string) string {
	what := event.Target().String()
	if !event.Host.IsValid() {
		what = "a request"
	}
	reason := string(event.Reason)
	if event.Detail != "" {
		reason += ": " + event.Detail
	}
	if event.Explanation != "" {
		reason += `; the approver said: "` + event.Explanation + `"`
	}
	from := ""
	if event.Program != "" { // Only its name, since these lines end up in a job's log.
		from = " from " + printable.Command([]string{event.Program})
	}
	line := fmt.Sprintf("blocked %s (%s)%s; %s", what, reason, from, remedy)
	if event.Peer.IsValid() {
		return "client " + event.Peer.String() + ": " + line
	}
	return line
}

// execRemedy is eventRemedy for exec, which takes none of the sandbox's flags.
func execRemedy(event policy.Event) string {
	remedy := eventRemedy(event)
	if _, command, found := strings.Cut(remedy, forGood); found {
		return "allow it with: " + command
	} else if strings.Contains(remedy, " --") {
		return remedy + " as the sandbox starts"
	}
	return remedy
}

// eventRemedy is remedy for the blocks where something other than the target needs the rule.
func eventRemedy(event policy.Event) string {
	switch event.Reason {
	case policy.ReasonPrivateAddress:
		if addr, err := netip.ParseAddr(event.Detail); err == nil {
			return addressRemedy(event.Target(), addr)
		}
	case policy.ReasonNotListed, policy.ReasonDeclined, policy.ReasonTimeout:
		if broker.WasAsked(event) {
			return "the host is allowed, and this request needs an approver, or a rule in network.requests or actions"
		}
	case policy.ReasonNameMismatch:
		if event.Tried.IsValid() && strings.HasSuffix(event.Detail, "not allowed") {
			return remedy(event.Wanted(), policy.Block(policy.ReasonNotListed))
		}
	}
	return remedy(event.Target(), event.Verdict)
}

// addressRemedy offers only what the policy would accept for a target that leads to addr.
func addressRemedy(target policy.Target, addr netip.Addr) string {
	own, _ := hostdial.OwnAddresses() // they only choose the advice
	opens := func(settings policy.Settings) bool {
		return policy.Compile(settings).CheckAddress(target, policy.Address{IP: addr, Own: own[addr]}).Allows()
	}
	rule := policy.RuleFor(policy.Target{Host: policy.HostFromAddr(addr), Port: target.Port})
	allow := "--allow " + shellWord(rule.String())
	switch {
	case !opens(policy.Settings{Allow: []policy.Rule{rule}}):
		return "no rule can allow that address"
	case addr.IsLinkLocalUnicast():
		return "a link-local address may serve this machine's cloud credentials; if you mean it, add " + allow
	case !target.Host.IsName():
		return "a private or local address needs a rule of its own: add " + allow
	case !opens(policy.Settings{}) && opens(policy.Settings{Private: []policy.Rule{policy.RuleFor(target)}}):
		return "the name leads to a private address; list it in network.allowPrivate, or add " + allow
	default:
		return "the name leads to a local address; if you mean it, add " + allow
	}
}

// remedy says how to allow what a verdict blocked.
func remedy(target policy.Target, verdict policy.Verdict) string {
	rule := shellWord(policy.RuleFor(target).String())
	switch verdict.Reason {
	case policy.ReasonNotListed, policy.ReasonDeclined, policy.ReasonTimeout:
		if verdict.Reason == policy.ReasonNotListed && verdict.Source != "" {
			return fmt.Sprintf("strictAllowlist is set (%s), so only that file can allow it", verdict.Source)
		}
		if target.Host.IsLocalhost() && target.Port == 0 {
			rule += ":PORT"
		}
		return "allow it with --allow " + rule + forGood + "egressbox allow " + rule
	case policy.ReasonDenylist:
		if verdict.Source == egress.ServePortSource {
			return "no sandbox may reach " + egress.ServePortSource
		}
		return fmt.Sprintf("to allow it, remove the deny rule %s (%s)", verdict.Rule, verdict.Source)
	case policy.ReasonPrivateAddress:
		if addr, ok := target.Host.Addr(); ok {
			return addressRemedy(target, addr)
		}
		return "allow the address that it leads to, or list the name in network.allowPrivate"
	case policy.ReasonNameMismatch:
		return "the TLS hello or Host header must name the connection's own destination"
	case policy.ReasonInvalidHost:
		return "the client must send a plain ASCII host name or IP address"
	case policy.ReasonNetworkOff:
		return "switch the network on with --network filtered"
	case policy.ReasonNotTCP:
		return "only TCP and DNS are carried, so no rule can allow UDP"
	case policy.ReasonLimit:
		return "the command is past one of the limits in docs/limits.md"
	default:
		if verdict.Source != "" {
			return "the rule is in " + verdict.Source
		}
		return "see network.requests and actions in: egressbox config show"
	}
}

// shellWord quotes a rule for pasting. A rule never holds a quote.
func shellWord(rule string) string {
	if strings.ContainsAny(rule, "*[") {
		return "'" + rule + "'"
	}
	return rule
}
