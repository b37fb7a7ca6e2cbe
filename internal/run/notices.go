package run

import (
	"fmt"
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
	told    map[noticeKey]bool
}

// A noticeKey says which events share one line.
type noticeKey struct {
	host     policy.Host
	decision policy.Decision
	detail   string
}

func newNotices(print func(string), options Options) *notices {
	return &notices{print: print, quiet: options.Quiet, verbose: options.Verbose, told: map[noticeKey]bool{}}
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
	if !isBlock && !(n.verbose && event.Allows() && event.Port != 0) {
		return
	}
	key := noticeKey{host: event.Host, decision: event.Decision}
	if isBlock && event.Reason == policy.ReasonRequestRule {
		key.detail = event.Detail // the host is allowed, and each refused request is news
	}
	n.mu.Lock()
	n.blocked = n.blocked || isBlock
	count := len(n.told)
	isNew := !n.told[key] && count <= maxEventNotices
	if isNew {
		n.told[key] = true
	}
	n.mu.Unlock()

	switch {
	case !isNew:
	case count == maxEventNotices:
		n.hint("no more hosts are listed here; see them all with: egressbox log --blocked")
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
	return fmt.Sprintf("blocked %s (%s); %s", what, grounds, remedy(event.Target(), event.Verdict))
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
		if target.Host.IsName() {
			return "allow that address too with --allow ADDRESS:PORT, or for a private network list the name in network.allowPrivate"
		}
		return "such an address needs a rule of its own: --allow " + rule
	case policy.ReasonNameMismatch:
		return "the name inside a connection must be its destination, or be allowed too"
	case policy.ReasonInvalidHost:
		return "no rule can allow that spelling"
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
