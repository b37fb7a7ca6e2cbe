// Package commandgate judges a command before it runs. It is a guard rail against
// mistakes, not a boundary: it reads the text, and not the scripts and programs
// that the text starts.
package commandgate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// A Gate holds the settings that bear on commands. Judging does no I/O.
type Gate struct {
	Rules       []config.CommandRule
	Policy      config.AskPolicy
	Mode        config.Mode
	AutoApprove bool
	// RefuseNetworkClients is for the app back end with the network off.
	RefuseNetworkClients bool
	// RefuseOutside is for --overlay, which cannot keep a tool outside the sandbox from the project.
	RefuseOutside bool
}

// NewGate takes what bears on commands from the merged settings.
func NewGate(settings *config.Settings) Gate {
	return Gate{
		Rules:                settings.Commands,
		Policy:               settings.Approvals.Policy,
		Mode:                 settings.Isolation.Mode.Value,
		AutoApprove:          settings.Approvals.AutoApprove,
		RefuseNetworkClients: settings.Isolation.Backend == sandbox.App && settings.Network.Policy.Mode == policy.Off,
	}
}

// A Verdict is the gate's answer, and the JSON of `explain -c STRING --json`.
type Verdict struct {
	Decision config.Choice `json:"decision"`
	// Dangers are sorted, and never nil.
	Dangers []Danger `json:"dangers"`
	// Reason is one line that is safe on a terminal.
	Reason string `json:"reason"`
	// Rule is the prefix of the rule that decided, if one did.
	Rule   []string      `json:"rule,omitempty"`
	Source config.Source `json:"source,omitempty"`
	// Outside says that a rule takes the whole command out of the sandbox.
	Outside bool `json:"outside"`
	// Tools are the trusted tools behind Outside. Each must be found by package hosttrust.
	Tools []string `json:"tools,omitempty"`
	// Words is set if Outside is and the command is whole and plain. Run these, with no shell.
	Words []string `json:"words,omitempty"`
}

// DangerNames returns the dangers as a question carries them.
func (v Verdict) DangerNames() []string {
	names := make([]string, len(v.Dangers))
	for i, danger := range v.Dangers {
		names[i] = string(danger)
	}
	return names
}

// JudgeString judges a string that bash -c will run.
func (g Gate) JudgeString(text string) Verdict {
	found := newFindings()
	found.scanString(text)
	if found.refusal != "" {
		return Verdict{Decision: config.Deny, Dangers: []Danger{Unparsed}, Reason: found.refusal}
	}
	matches := g.match(found)
	verdict := g.byRules(found, matches)
	verdict.leaveSandbox(matches.outside, found.plain)
	switch {
	case verdict.Words != nil:
	case g.Mode == config.FullAccess:
		if !g.AutoApprove && g.Policy != config.AskNever {
			verdict.tighten(config.Ask, "full-access runs it with no sandbox", nil)
		}
	case verdict.Outside:
		// Not even autoApprove lifts this, or naming the tool would free any string from the sandbox.
		rule := matches.outside[0]
		verdict.tighten(config.Ask, "it holds more than a plain "+quote(rule.Prefix)+", and all of it would run outside the sandbox", rule)
	}
	verdict.addDangers(found)
	if g.RefuseNetworkClients && found.networkClient != "" {
		verdict.tighten(config.Deny, quote([]string{found.networkClient})+" needs the network, which is off", nil)
	}
	return g.finalize(verdict)
}

// JudgeInside judges a string that an agent's shell tool is about to run in the sandbox,
// which it therefore never leaves. Agents build commands from variables all day, so a
// word that is only known at run time counts only where it could hide a denied command.
func (g Gate) JudgeInside(script string) Verdict {
	found := newFindings()
	found.allowsVariables = true
	found.scanString(script)
	if found.refusal != "" {
		return Verdict{Decision: config.Deny, Dangers: []Danger{Unparsed}, Reason: found.refusal}
	}
	matches := g.match(found)
	matches.possibleAsk = nil
	verdict := g.byRules(found, matches)
	verdict.addDangers(found)
	return g.finalize(verdict)
}

// JudgeArgs judges a command that the caller chose word by word. Only the rules
// and the untrusted policy apply to it.
func (g Gate) JudgeArgs(args []string) Verdict {
	if len(args) == 0 {
		return Verdict{Decision: config.Deny, Dangers: []Danger{}, Reason: "there is no command"}
	}
	if len(g.Rules) == 0 && g.Policy != config.AskUntrusted {
		return g.byRules(&findings{}, ruleMatches{})
	}
	found := newFindings()
	found.command(args, input{})
	if found.refusal != "" {
		return Verdict{Decision: config.Deny, Dangers: []Danger{}, Reason: found.refusal}
	}
	matches := g.match(found)
	verdict := g.byRules(found, matches)
	verdict.leaveSandbox(startingRules(matches.outside, args), args)
	return g.finalize(verdict)
}

func (g Gate) match(found *findings) ruleMatches {
	matches := matchRules(g.Rules, found.segments)
	if g.Mode == config.FullAccess {
		matches.outside = nil // there is no sandbox to leave, and no folder to trust a tool from
	}
	return matches
}

// byRules applies the rules and the untrusted policy.
func (g Gate) byRules(found *findings, matches ruleMatches) Verdict {
	verdict := Verdict{Decision: config.Allow, Dangers: []Danger{}, Reason: "nothing stands against it"}
	if rule := matches.allow; rule != nil && matches.uncovered == nil {
		verdict.Reason, verdict.Rule, verdict.Source = "a rule allows "+quote(rule.Prefix), rule.Prefix, rule.Source
	}
	if rule := matches.deny; rule != nil {
		verdict.tighten(config.Deny, "a rule denies "+quote(rule.Prefix), rule)
	}
	if rule := matches.ask; rule != nil {
		verdict.tighten(config.Ask, "a rule asks before "+quote(rule.Prefix), rule)
	}
	if rule := cmp.Or(matches.possibleDeny, matches.possibleAsk); rule != nil {
		verdict.tighten(config.Ask, "a word that is only known at run time could make it "+quote(rule.Prefix), rule)
	}
	if g.Policy == config.AskUntrusted {
		if matches.uncovered != nil {
			verdict.tighten(config.Ask, quote(matches.uncovered)+" is not known to be read-only", nil)
		}
		if found.effect != "" {
			verdict.tighten(config.Ask, "it is not known to be read-only: it "+found.effect, nil)
		}
	}
	return verdict
}

func (g Gate) finalize(verdict Verdict) Verdict {
	if verdict.Outside && g.RefuseOutside {
		verdict.tighten(config.Deny, "a rule takes it outside the sandbox, where --overlay cannot keep it from the project", nil)
	}
	if verdict.Decision == config.Ask && g.Policy == config.AskNever {
		verdict.Decision = config.Deny
		verdict.Reason += `; that needs an approver, and the ask policy is "never"`
	}
	if verdict.Decision == config.Deny {
		verdict.Outside, verdict.Tools, verdict.Words = false, nil, nil
	}
	return verdict
}

// tighten keeps the first reason for the strictest decision.
func (v *Verdict) tighten(decision config.Choice, reason string, rule *config.CommandRule) {
	if v.Decision.Stricter(decision) == v.Decision {
		return
	}
	v.Decision, v.Reason, v.Rule, v.Source = decision, reason, nil, ""
	if rule != nil {
		v.Rule, v.Source = rule.Prefix, rule.Source
	}
}

func (v *Verdict) addDangers(found *findings) {
	if len(found.dangers) > 0 && v.Decision != config.Deny {
		v.Decision, v.Reason, v.Rule, v.Source = config.Ask, found.describeDangers(), nil, ""
		if v.Outside {
			v.Reason += "; all of it would run outside the sandbox"
		}
	}
	v.Dangers = append(v.Dangers, found.dangers...)
	slices.Sort(v.Dangers)
}

// leaveSandbox marks the verdict if there are rules. plain is the whole command, or nil.
func (v *Verdict) leaveSandbox(rules []*config.CommandRule, plain []string) {
	if len(rules) == 0 {
		return
	}
	if whole := startingRules(rules, plain); len(whole) > 0 {
		rules, v.Words = whole, plain
	}
	v.Outside = true
	for _, rule := range rules {
		if !slices.Contains(v.Tools, rule.Prefix[0]) {
			v.Tools = append(v.Tools, rule.Prefix[0])
		}
	}
	switch {
	case v.Decision != config.Allow:
		v.Reason += "; all of it would run outside the sandbox"
	case v.Words != nil:
		v.Reason, v.Rule, v.Source = "a rule runs "+quote(rules[0].Prefix)+" outside the sandbox", rules[0].Prefix, rules[0].Source
	default:
		v.Reason, v.Rule, v.Source = "it holds "+quote(rules[0].Prefix)+", so all of it runs outside the sandbox", rules[0].Prefix, rules[0].Source
	}
}

// quote shows the start of a command inside a reason.
func quote(words []string) string {
	return fmt.Sprintf("`%s`", shorten(strings.Join(words, " ")))
}

func shorten(text string) string {
	const most = 80
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "…"
	}
	return printable.Line(strings.ReplaceAll(text, unknown, "…"))
}
