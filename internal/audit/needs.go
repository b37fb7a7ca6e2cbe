package audit

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/egressbox/egressbox/policy"
)

// needs are the settings that some events call for.
type needs struct {
	// allowed maps each allow rule to whether a run reached what it names.
	allowed map[string]bool
	private map[string]bool
	// notes name each event that the settings would not let through.
	notes []string
}

func findNeeds(events map[policy.Event]bool, own map[netip.Addr]bool) needs {
	connected := map[policy.Host]bool{}
	for event := range events {
		connected[event.Host] = connected[event.Host] || event.Port != 0
	}
	n := needs{allowed: map[string]bool{}, private: map[string]bool{}}
	refused := map[policy.Event]string{}
	for event := range events {
		why := whyNoRule(event, own)
		switch rule := policy.RuleFor(event.Target()).String(); {
		case event.Port == 0 && event.Host.IsValid() && connected[event.Host] && (why == "" || event.Decision != policy.Blocked):
			// A look-up stands for every port, so a connection says more.
		case why != "":
			refused[event] = why
		default:
			n.allowed[rule] = n.allowed[rule] || event.Allows()
			if event.Reason == policy.ReasonPrivateAddress {
				n.private[rule] = true
			}
		}
	}
	notes := map[string]bool{}
	for event, why := range refused {
		notes[n.describe(event)+": "+why] = true
	}
	n.notes = slices.Sorted(maps.Keys(notes))
	return n
}

func (n needs) describe(event policy.Event) string {
	reason := string(event.Reason)
	if event.Detail != "" {
		reason += ": " + event.Detail
	}
	_, hasRule := n.allowed[policy.RuleFor(event.Target()).String()]
	_, hasHost := n.allowed[event.Host.String()]
	switch {
	case !event.Host.IsValid():
		return fmt.Sprintf("left out a request (%s)", reason)
	case hasRule || hasHost:
		return fmt.Sprintf("%s is in the list, but was also blocked (%s)", event.Target(), reason)
	default:
		return fmt.Sprintf("left out %s (%s)", event.Target(), reason)
	}
}

// whyNoRule is empty if the event calls for a rule. A reason that it does not know calls for none.
func whyNoRule(event policy.Event, own map[netip.Addr]bool) string {
	if why := whyRefused(event, own); why != "" {
		return why
	}
	if _, err := policy.ParseAllowRule(policy.RuleFor(event.Target()).String()); err != nil {
		return "no allow rule can name it: " + err.Error()
	}
	return ""
}

func whyRefused(event policy.Event, own map[netip.Addr]bool) string {
	if event.Allows() || event.Decision == policy.Deferred {
		return ""
	}
	switch event.Reason {
	case policy.ReasonNotListed, policy.ReasonTimeout, policy.ReasonNetworkOff:
		return ""
	case policy.ReasonPrivateAddress:
		return whyNotPrivate(event, own)
	case policy.ReasonDenylist, policy.ReasonRequestRule:
		why := "denied by a rule"
		if event.Rule != "" {
			why = "denied by the rule " + event.Rule
		}
		if event.Source != "" {
			why += " (" + event.Source + ")"
		}
		return why
	case policy.ReasonDeclined:
		return "an approver refused it"
	case policy.ReasonNameMismatch:
		return "the TLS hello or Host header must name the connection's own destination"
	case policy.ReasonInvalidHost:
		return "the client sent no plain host name or address"
	case policy.ReasonWrongToken:
		return "the client did not sign in, which no rule changes"
	case policy.ReasonNotTCP:
		return "it was UDP, which no rule lets out"
	case policy.ReasonLimit:
		return "the command was past a limit, which no rule changes"
	default:
		return "no allow rule is known to change that"
	}
}

// whyNotPrivate is empty if network.allowPrivate would have let the event through.
// It never leads to a rule for an address, since the command's own name server may have chosen that.
func whyNotPrivate(event policy.Event, own map[netip.Addr]bool) string {
	addr, isLiteral := event.Host.Addr()
	if !isLiteral {
		addr, _ = netip.ParseAddr(event.Detail)
	}
	if !addr.IsValid() {
		return "the log does not have the address that it led to"
	}
	// The policy keeps its classes of address to itself, so ask what it would do for some name.
	named, _ := policy.ParseTarget("name.invalid", event.Port)
	opens := func(settings policy.Settings) bool {
		return policy.Compile(settings).CheckAddress(named, policy.Address{IP: addr}).Allows()
	}
	byAddress := policy.RuleFor(policy.Target{Host: policy.HostFromAddr(addr), Port: event.Port})
	remedy := "; if you mean it, allow " + byAddress.String()
	switch {
	case !opens(policy.Settings{Allow: []policy.Rule{byAddress}}):
		return "no rule can allow that address"
	case addr.IsLoopback():
		return "a loopback address" + remedy
	case own[addr] || opens(policy.Settings{}): // A public address is refused only for being that.
		return "an address of this machine" + remedy
	case !opens(policy.Settings{Private: []policy.Rule{policy.RuleFor(named)}}):
		return "a link-local or metadata address, which may serve this machine's cloud credentials" + remedy
	case !event.Host.IsName():
		return "a private address, and network.allowPrivate takes only names" + remedy
	default:
		return ""
	}
}
