package run

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/policy"
)

// maxEventNotices keeps a flood of names from burying the command's own output.
const maxEventNotices = 100

// notices writes egressbox's own lines to standard error.
type notices struct {
	print          func(line string)
	quiet, verbose bool
	warned         []string

	mu      sync.Mutex
	blocked bool
	// Each decision has its own count, so that -v cannot crowd out the blocks.
	told map[policy.Decision]map[noticeKey]bool
}

// A noticeKey says which events share one line.
type noticeKey struct {
	target policy.Target
	detail string
}

func newNotices(print func(string), options Options) *notices {
	return &notices{print: print, quiet: options.Quiet, verbose: options.Verbose, told: map[policy.Decision]map[noticeKey]bool{policy.Blocked: {}, policy.Allowed: {}}}
}

// warn is for weaker protection, ignored settings and faults. Nothing silences it.
func (n *notices) warn(lines ...string) {
	for _, line := range lines {
		n.print("egressbox: " + line)
	}
}

// warnOnce is for the steps before the launch, some of which may be tried twice.
func (n *notices) warnOnce(lines []string) {
	for _, line := range lines {
		if !slices.Contains(n.warned, line) {
			n.warned = append(n.warned, line)
			n.warn(line)
		}
	}
}

// hint is silenced by -q.
func (n *notices) hint(line string) {
	if !n.quiet {
		n.warn(line)
	}
}

// detail is shown with -v.
func (n *notices) detail(line string) {
	if n.verbose {
		n.warn(line)
	}
}

func (n *notices) sawBlock() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.blocked
}

func (n *notices) observe(event policy.Event) {
	isBlock := event.Decision == policy.Blocked
	isConnection := event.Allows() && event.Port != 0
	if isNews := isBlock || n.verbose && isConnection; !isNews {
		return
	}
	key := noticeKey{target: policy.Target{Host: event.Host}}
	if event.Host.IsLocalhost() {
		key.target.Port = event.Port // each port there is another service, and needs its own rule
	}
	if isBlock && event.Reason == policy.ReasonRequestRule {
		key.detail = event.Detail // the host is allowed, and each refused request is news
	}
	n.mu.Lock()
	n.blocked = n.blocked || isBlock
	told := n.told[event.Decision]
	count := len(told)
	isNew := !told[key] && count <= maxEventNotices
	if isNew {
		told[key] = true
	}
	n.mu.Unlock()

	switch {
	case !isNew:
	case count == maxEventNotices && isBlock:
		n.hint("no more blocked hosts are listed here; see them all with: egressbox log --blocked")
	case count == maxEventNotices:
		n.detail("no more allowed hosts are listed here; see them all with: egressbox log")
	case isBlock:
		n.hint(describeBlock(event))
	default:
		n.detail(fmt.Sprintf("allowed %s (%s)", event.Target(), event.Reason))
	}
}

func describeBlock(event policy.Event) string {
	what := event.Target().String()
	if !event.Host.IsValid() {
		what = "a request"
	}
	grounds := string(event.Reason)
	if event.Detail != "" {
		grounds += ": " + event.Detail
	}
	return fmt.Sprintf("blocked %s (%s); %s", what, grounds, eventRemedy(event))
}

// eventRemedy is remedy for the blocks where something other than the target needs the rule.
func eventRemedy(event policy.Event) string {
	switch event.Reason {
	case policy.ReasonPrivateAddress:
		if addr, err := netip.ParseAddr(event.Detail); err == nil {
			return addressRemedy(event.Target(), addr)
		}
	case policy.ReasonNameMismatch:
		name := strings.TrimSuffix(strings.TrimPrefix(event.Detail, "it names "), ", which is not allowed")
		if host, err := policy.ParseHost(name); err == nil && strings.HasSuffix(event.Detail, "not allowed") {
			return remedy(policy.Target{Host: host, Port: event.Port}, policy.Block(policy.ReasonNotListed))
		}
	}
	return remedy(event.Target(), event.Verdict)
}

// addressRemedy offers only what the policy would accept for a target that leads to addr.
func addressRemedy(target policy.Target, addr netip.Addr) string {
	opens := func(settings policy.Settings) bool {
		return policy.Compile(settings).CheckAddress(target, policy.Address{IP: addr}).Allows()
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
		return fmt.Sprintf("allow it with --allow %[1]s, or for good with: egressbox allow %[1]s", rule)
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
