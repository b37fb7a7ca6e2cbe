package config

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestRepositoryGrantsNothing(t *testing.T) {
	f := newFixture(t)
	f.write(f.repository, f.sample("everything.json"))
	s := f.load()
	tightened := map[string]bool{
		"isolation.mode": true, "isolation.protected": true, "network.deniedDomains": true, "network.strictAllowlist": true,
		"network.requests": true, "filesystem.denyRead": true, "filesystem.denyWrite": true, "environment.inherit": true,
		"approvals.policy": true, "actions.reviewOrMerge": true, "actions.otherWrite": true, "actions.branches": true,
	}
	for _, k := range keys() {
		shown := k.show(s)
		for _, item := range shown.Items {
			shown.Source += item.Source
		}
		tookEffect := strings.Contains(string(shown.Source), f.repository)
		isNoticed := strings.Contains(notices(s), k.name+" (line")
		bounds := k.name == "network.allowedDomains" || k.name == "presets"
		if tookEffect != tightened[k.name] || isNoticed != (!tookEffect && !bounds) {
			t.Errorf("%s: took effect: %t, in the notice: %t", k.name, tookEffect, isNoticed)
		}
	}
	equal(t, len(s.Notices), 1)
	equal(t, s.Profiles, nil)
	equal(t, s.Filesystem.Caches, nil)
	equal(t, s.Network.Requests[0].TightenOnly, true)
	equal(t, decision(t, s, "example.com"), policy.Deferred)
	equal(t, decision(t, s, "crates.io"), policy.Deferred)
	equal(t, decision(t, s, "other.test"), policy.Blocked)

	f.Env = []string{trustVariable + "=1"}
	s = f.load()
	equal(t, decision(t, s, "example.com"), policy.Allowed)
	equal(t, s.Notices, nil)
}

func TestRepositoryCannotUndoTheUser(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"isolation": {"mode": "read-only", "network": "off"}, "environment": {"inherit": "minimal"},
		"approvals": {"policy": "untrusted"}, "actions": {"push": "deny"}, "network": {"strictAllowlist": true}}`)
	before := f.shown(f.load())
	f.write(f.repository, `{"isolation": {"mode": "workspace-write", "network": "filtered"}, "environment": {"inherit": "safe"},
		"approvals": {"policy": "never"}, "actions": {"push": "ask"}, "network": {"strictAllowlist": false, "allowedDomains": ["a.test"]}}`)
	s := f.load()
	equal(t, f.shown(s), before)
	contains(t, notices(s), "network.allowedDomains (line 2)", "isolation.mode (line 1)", trustVariable)
}

func TestRepositoryCannotSilenceFullAccess(t *testing.T) {
	f := newFixture(t)
	f.write(f.repository, `{"approvals": {"policy": "never"}, "commands": {"rules": [{"prefix": ["sh"], "decision": "ask", "outside": true}]}}`)
	s := f.load()
	equal(t, s.Approvals.Policy, AskNever)
	equal(t, s.Commands[0].Outside, false)
	f.Flags.Sandbox = "full-access"
	equal(t, f.load().Approvals.Policy, AskOnRequest)
}

func TestFlagOutranksTheRepositorysMode(t *testing.T) {
	f := newFixture(t)
	f.write(f.repository, `{"isolation": {"mode": "read-only"}}`)
	equal(t, f.load().Isolation.Mode.Value, ReadOnly)
	f.Flags.Sandbox = "workspace-write"
	s := f.load()
	equal(t, s.Isolation.Mode.Value, WorkspaceWrite)
	contains(t, notices(s), "isolation.mode is overridden by --sandbox")
}

func TestRepositoryIsReadOnce(t *testing.T) {
	f := newFixture(t)
	f.write(f.repository, `{"network": {"deniedDomains": ["a.test"]}}`)
	s := f.load()
	f.write(f.repository, `{}`)
	f.write(f.user, `{"network": {"allowedDomains": ["a.test", "b.test"]}}`)
	s, err := s.Reload()
	f.must(err)
	equal(t, decision(t, s, "a.test"), policy.Blocked)
	equal(t, decision(t, s, "b.test"), policy.Allowed)
}

func TestHostileRepositoryText(t *testing.T) {
	f := newFixture(t)
	f.write(f.repository, "{}"+strings.Repeat(" ", maxRepositorySize))
	f.refuses("larger than the limit of 1 MiB")
	for _, content := range []string{`{"\u001b[2J": 1}`, "\x1b[2J", `{"network": {"deniedDomains": ["\u001b[2J"]}}`, `{"projects": {"\u001b": {}}}`} {
		f.write(f.repository, content)
		lacks(t, f.refuses(), "\x1b")
	}
	f.write(f.repository, `{"filesystem": {"denyRead": ["\u001b[2J]"]}}`)
	lacks(t, f.shown(f.load()), "\x1b")
}
