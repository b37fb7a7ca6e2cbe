package config

import (
	"fmt"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// Check loads the settings, and then every profile and project's entry in turn.
// It returns the first fault, or else the warnings, with the notices among them.
// It runs no tool, so the registries of the npm and go presets are not looked at.
func Check(request Request) (warnings []string, err error) {
	in, err := readInputs(request)
	if err != nil {
		return nil, err
	}
	in.presets.asksNoTool = true
	base, err := in.resolve(request.selection())
	if err != nil {
		return nil, err
	}
	c := checker{said: map[string]bool{}, judged: map[policy.Rule]bool{}}
	c.look(base)
	for _, chosen := range in.everySelection() {
		// The flags and the repository's file are meant for this run, not for every other.
		other := inputs{request: request, admin: in.admin, user: in.user, repository: in.repository, trustsRepository: in.trustsRepository,
			inline: in.inline, variables: &layer{}, flags: &layer{}, presets: in.presets}
		other.request.Flags = Flags{}
		if chosen.project != request.Project {
			other.repository = absentFile("")
		}
		settings, err := other.resolve(chosen)
		if err != nil {
			return nil, err
		}
		c.look(settings)
	}
	return c.warnings, nil
}

func (in *inputs) everySelection() (all []selection) {
	for _, name := range in.profileNames() {
		all = append(all, selection{in.request.Project, Sourced[string]{Value: name}})
	}
	for _, l := range in.trustedLayers() {
		for _, entry := range l.projects {
			all = append(all, selection{project: entry.name})
		}
	}
	return all
}

type checker struct {
	warnings []string
	said     map[string]bool
	// judged holds each allow rule that has been looked at. A profile that denies
	// what the top level allows does so on purpose.
	judged map[policy.Rule]bool
}

func (c *checker) warnf(format string, args ...any) {
	if warning := printable.Line(fmt.Sprintf(format, args...)); !c.said[warning] {
		c.said[warning] = true
		c.warnings = append(c.warnings, warning)
	}
}

func (c *checker) look(s *Settings) {
	for _, notice := range s.Notices {
		c.warnf("%s", notice)
	}
	var denied *coverIndex
	for _, rule := range s.Network.Policy.Allow {
		if c.judged[rule] {
			continue
		}
		c.judged[rule] = true
		if denied == nil {
			denied = new(newCoverIndex(s.Network.Policy.Deny))
		}
		if deny, ok := denied.covering(rule); ok {
			c.warnf("%s: the allow rule %s has no effect, since the deny rule %s (%s) covers all of it", rule.Source, rule, deny, deny.Source)
		}
		if rule.SpansSharedHosting() {
			c.warnf("%s: anyone can get a name under %s and receive data there; name the hosts that you need", rule.Source, rule)
		}
	}
	if hook := s.Approvals.WebhookURL; hook != nil && hook.Scheme == "http" && !IsLoopback(hook.Hostname()) {
		c.warnf("%s: the webhook is plain http, so anyone on the way to %s can read its questions and forge its answers; use https", s.SourceOf("approvals.webhook.url"), hook.Host)
	}
	if s.Approvals.Reviewer != AutoReview && s.sources["approvals.reviewerCommand"] != "" && s.sources["approvals.reviewer"] == "" {
		c.warnf(`%s: approvals.reviewerCommand is not used unless approvals.reviewer is "auto_review"`, s.sources["approvals.reviewerCommand"])
	}
}

// IsLoopback reports whether the host of a URL is this machine's loopback.
func IsLoopback(name string) bool {
	host, err := policy.ParseHost(name)
	address, _ := host.Addr()
	return err == nil && (host.IsLocalhost() || address.IsLoopback())
}
