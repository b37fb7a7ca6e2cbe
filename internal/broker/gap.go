package broker

import (
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// A Gap is what edited settings restrict and a run cannot judge, because the hosts
// that it intercepts are fixed at launch. Those hosts are blocked in full.
type Gap struct {
	// Warnings say so, and the user must see them.
	Warnings []string

	requests    []config.RequestRule
	intercepted []policy.Rule
	forges      []policy.Rule
	actionsAt   config.Source
}

// FindGap compares edited settings with a run's broker, which is nil if it has none.
func FindGap(b *Broker, settings *config.Settings, remotes func() []string) *Gap {
	const blocked = "is blocked until the next run, or until the edit is undone"
	gap := &Gap{}
	if b != nil {
		gap.intercepted = b.hosts
	}
	for _, rule := range settings.Network.Requests {
		allowsAll := rule.Decision == config.Allow && len(rule.Methods) == 0 && (rule.Path == "" || rule.Path == "/**")
		if allowsAll || slices.ContainsFunc(gap.intercepted, func(host policy.Rule) bool { return host.Covers(rule.Host) }) {
			continue
		}
		if !slices.ContainsFunc(gap.requests, func(other config.RequestRule) bool { return other.Host.Covers(rule.Host) }) {
			gap.requests = append(gap.requests, rule)
			gap.Warnings = append(gap.Warnings, fmt.Sprintf("%s: network.requests now names %s, which this run does not intercept, so it %s", rule.Source, rule.Host, blocked))
		}
	}
	switch inForce := b != nil && b.actions != nil; {
	case inForce && b.keepsLastActions(settings):
		gap.Warnings = append(gap.Warnings, fmt.Sprintf("%s: the removal of actions waits for the next run; this one keeps their last decisions", b.options.Settings.SourceOf("actions")))
	case !inForce && settings.Actions != nil:
		gap.forges, gap.actionsAt = everyForge(settings.Actions.Repositories, remotes()), settings.SourceOf("actions")
		gap.Warnings = append(gap.Warnings, fmt.Sprintf("%s: this run started without actions and cannot judge them, so GitHub, like each host of the project's remotes, %s", gap.actionsAt, blocked))
	}
	return gap
}

// everyForge passes over an entry that it cannot read, so that one fault leaves no other forge open.
func everyForge(listed, remotes []string) []policy.Rule {
	forges := githubForges()
	add := func(found remote, err error) {
		if err == nil {
			forges = append(forges, found.forge())
		}
	}
	for _, text := range listed {
		add(parseListed(text))
	}
	for _, text := range remotes {
		add(parseRemote(text))
	}
	return forges
}

// Blocks returns the verdict on a target that lies in the gap.
func (g *Gap) Blocks(target policy.Target) (policy.Verdict, bool) {
	verdict := policy.Block(policy.ReasonRequestRule)
	if matchesAny(g.forges, target) {
		verdict.Rule, verdict.Source = "actions", string(g.actionsAt)
		return verdict, true
	}
	for _, rule := range g.requests {
		if rule.Host.Matches(target) && !matchesAny(g.intercepted, target) {
			verdict.Rule, verdict.Source = "network.requests", string(rule.Source)
			return verdict, true
		}
	}
	return policy.Verdict{}, false
}
