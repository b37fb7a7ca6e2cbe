package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// Check loads the settings, and then every profile and project's entry in turn.
// It returns all the faults, and the warnings with the notices among them.
// It runs no tool, so the npm and go presets are looked at only where theirs is missing.
// With a rehearsal, it also holds the merged settings to that.
func Check(request Request, rehearse Rehearsal) (warnings []string, err error) {
	request.faults = &faultList{said: map[string]bool{}}
	c := checker{said: map[string]bool{}, judged: map[policy.Rule]bool{}, rehearsed: map[string]bool{}, faults: request.faults}
	_ = c.faults.passOver(c.check(request, rehearse)) // a full list says that there are more
	for _, hint := range c.faults.hints {
		c.warnf("%s", hint)
	}
	return c.warnings, c.faults.found.Err()
}

// check returns the fault that it could not get past.
func (c *checker) check(request Request, rehearse Rehearsal) error {
	in, err := readInputs(request)
	if err != nil || c.faults.lostFile {
		return err
	}
	in.presets.asksNoTool = true
	base, err := in.resolve(request.selection())
	if err != nil {
		return err
	}
	c.look(base)
	// The flags and the repository's file are meant for this run, not for every other.
	common := inputs{
		request: request, admin: c.outlineFile(in.admin), user: c.outlineFile(in.user), inline: c.outline(in.inline),
		repository: in.repository, trustsRepository: in.trustsRepository, variables: &layer{}, flags: &layer{}, presets: in.presets, profiles: in.profiles,
	}
	common.request.Flags = Flags{}
	for _, chosen := range in.everySelection() {
		other := common
		if chosen.project != request.Project {
			other.repository = absentFile("")
		}
		settings, err := other.resolve(chosen)
		if err != nil {
			return err
		}
		c.look(settings)
	}
	if rehearse != nil {
		c.rehearse(rehearse, request.Project, base, "")
		c.rehearseEntries(in, rehearse)
	}
	return nil
}

func (in *inputs) everySelection() (all []selection) {
	for _, name := range in.profiles {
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
	faults   *faultList
	// rehearsed holds the faults that rehearsals have found.
	rehearsed map[string]bool
	// judged holds each allow rule that has been looked at. A profile that denies
	// what the top level allows does so on purpose.
	judged map[policy.Rule]bool
	// outlined holds the deny rules that the outlines leave out.
	outlined []coverIndex
}

func (c *checker) outlineFile(f *file) *file {
	short := *f
	short.layer = c.outline(f.layer)
	return &short
}

// outline returns a top level that has been checked, with only what an entry could
// clash with. Its long lists would else be merged again for every entry.
func (c *checker) outline(top *layer) *layer {
	whole := newMerger()
	whole.merge(&contributor{}, top)
	c.outlined = append(c.outlined, newCoverIndex(whole.Network.Policy.Deny))
	localhost := localhostRules(whole.allowed)
	outside := slices.DeleteFunc(slices.Clone(whole.Commands), func(rule CommandRule) bool { return !rule.Outside })
	short := *top
	short.changes = slices.DeleteFunc(slices.Clone(top.changes), func(each change) bool {
		k := findKey(each.key)
		return k != nil && k.show(whole.Settings).Items != nil && k.name != "presets" && k.name != "network.publish"
	})
	short.changes = append(short.changes, change{apply: func(m *merger) {
		m.confinement, m.denial = cmp.Or(whole.confinement, m.confinement), cmp.Or(whole.denial, m.denial)
		m.addAllowed(localhost)
		m.addCommands(outside)
	}})
	return &short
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
	var denied []coverIndex
	for _, rule := range s.Network.Policy.Allow {
		if c.judged[rule] {
			continue
		}
		c.judged[rule] = true
		if denied == nil {
			denied = append(slices.Clip(c.outlined), newCoverIndex(s.Network.Policy.Deny))
		}
		for _, index := range denied {
			if deny, ok := index.covering(rule); ok {
				c.warnf("%s: the allow rule %s has no effect, since the deny rule %s (%s) covers all of it", rule.Source, rule, deny, deny.Source)
				break
			}
		}
		c.warnOfSharedHosting(rule, "receive data there")
	}
	for _, rule := range s.Network.Policy.Private {
		c.warnOfSharedHosting(rule, "have it lead into your private network")
	}
	for _, credential := range s.Credentials {
		for _, rule := range credential.Hosts {
			c.warnOfSharedHosting(rule, "be sent the secret of "+credential.Env)
		}
	}
	if hook := s.Approvals.WebhookURL; hook != nil && hook.Scheme == "http" && !IsLoopback(hook.Hostname()) {
		c.warnf("%s: the webhook is plain http, so anyone on the way to %s can read its questions and forge its answers; use https", s.SourceOf("approvals.webhook.url"), hook.Host)
	}
	if s.Approvals.Reviewer != AutoReview && s.sources["approvals.reviewerCommand"] != "" && s.sources["approvals.reviewer"] == "" {
		c.warnf(`%s: approvals.reviewerCommand is not used unless approvals.reviewer is "auto_review"`, s.sources["approvals.reviewerCommand"])
	}
}

func (c *checker) warnOfSharedHosting(rule policy.Rule, harm string) {
	if rule.SpansSharedHosting() {
		c.warnf("%s: anyone can get a name under %s and %s; name the hosts that you need", rule.Source, rule, harm)
	}
}

// IsLoopback reports whether the host of a URL is this machine's loopback.
func IsLoopback(name string) bool {
	host, err := policy.ParseHost(name)
	address, _ := host.Addr()
	return err == nil && (host.IsLocalhost() || address.IsLoopback())
}
