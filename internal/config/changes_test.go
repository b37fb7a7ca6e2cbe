package config

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

// edits has two values for each key. Where a value can hold a secret, they differ in that alone.
var edits = map[string][2]string{
	"isolation.mode":                    {`"workspace-write"`, `"read-only"`},
	"isolation.network":                 {`"open"`, `"off"`},
	"isolation.backend":                 {`"auto"`, `"builtin"`},
	"isolation.protected":               {`[]`, `["a"]`},
	"isolation.allowNestedNamespaces":   {`true`, `false`},
	"isolation.allowFileEvents":         {`true`, `false`},
	"isolation.allowTrustService":       {`true`, `false`},
	"network.allowedDomains":            {`["a.test"]`, `[]`},
	"network.deniedDomains":             {`[]`, `["a.test"]`},
	"network.strictAllowlist":           {`false`, `true`},
	"network.allowPrivate":              {`["a.test"]`, `[]`},
	"network.allowUnixSockets":          {`["a"]`, `[]`},
	"network.allowAllUnixSockets":       {`true`, `false`},
	"network.allowLocalBinding":         {`true`, `false`},
	"network.publish":                   {`[3000]`, `["3001:3000"]`},
	"network.upstreamProxy":             {`"http://me:s3cret@a.test"`, `"http://me:s3cret2@a.test"`},
	"network.proxyEnv":                  {`true`, `false`},
	"network.requests":                  {`[{"host": "a.test", "decision": "allow"}]`, `[{"host": "a.test", "decision": "deny"}]`},
	"filesystem.allowRead":              {`["a"]`, `[]`},
	"filesystem.allowWrite":             {`["a"]`, `["b"]`},
	"filesystem.denyRead":               {`[]`, `["*.pem"]`},
	"filesystem.denyWrite":              {`["a"]`, `["a", "b"]`},
	"filesystem.allowDevices":           {`["/dev/a"]`, `["/dev/b"]`},
	"filesystem.keep":                   {`["~/a"]`, `["~/b"]`},
	"filesystem.allowGitConfig":         {`true`, `false`},
	"filesystem.allowGitWrite":          {`true`, `false`},
	"filesystem.globsMatchExistingOnly": {`true`, `false`},
	"environment.inherit":               {`"safe"`, `"minimal"`},
	"environment.pass":                  {`["A"]`, `[]`},
	"environment.set":                   {`{"A": "s3cret"}`, `{"A": "s3cret2"}`},
	"approvals.policy":                  {`"on-request"`, `"never"`},
	"approvals.timeout":                 {`"1s"`, `"2s"`},
	"approvals.webhook.url":             {`"https://a.test/s3cret"`, `"https://a.test/s3cret2"`},
	"approvals.webhook.secretFile":      {`"a"`, `"b"`},
	"approvals.reviewer":                {`"auto_review"`, `"user"`},
	"approvals.reviewerCommand":         {`["review", "s3cret"]`, `["review", "s3cret2"]`},
	"approvals.autoApprove":             {`true`, `false`},
	"commands.rules":                    {`[]`, `[{"prefix": ["login", "s3cret"], "decision": "deny"}]`},
	"credentials": {
		`[{"env": "A", "hosts": ["a.test"], "from": {"command": ["echo", "s3cret"]}}]`,
		`[{"env": "A", "hosts": ["a.test"], "from": {"command": ["echo", "s3cret2"]}}]`,
	},
	"actions.push":            {`"allow"`, `"deny"`},
	"actions.openPullRequest": {`"allow"`, `"deny"`},
	"actions.reviewOrMerge":   {`"allow"`, `"deny"`},
	"actions.tracker":         {`"allow"`, `"deny"`},
	"actions.otherWrite":      {`"allow"`, `"deny"`},
	"actions.branches":        {`{"main": "allow"}`, `{"main": "deny"}`},
	"actions.repositories":    {`["a/b"]`, `[]`},
	"presets":                 {`["github"]`, `[]`},
	"authority":               {`{"certificateFile": "a", "keyFile": "b"}`, `{"certificateFile": "a", "keyFile": "c"}`},
	"clients":                 {`{"a": {"tokenFile": "a"}}`, `{}`},
}

func nested(name, value string) string {
	return `{"` + strings.ReplaceAll(name, ".", `": {"`) + `": ` + value + strings.Repeat("}", strings.Count(name, ".")+1)
}

// inForce is what egress and the shared proxy take from edited settings.
func inForce(s *Settings) []any {
	decisions := *s.actionsOrEmpty()
	decisions.Repositories = nil
	return []any{s.Network.Policy, s.Network.Requests, decisions, s.Clients, s.Authority}
}

// A run is settings that are being followed.
type run struct {
	*fixture
	atLaunch, now *Settings
	isConfined    bool
}

func (f *fixture) start(isConfined bool) *run {
	s := f.load()
	return &run{f, s, s, isConfined}
}

func (r *run) edit(path, content string) (notices string) {
	r.t.Helper()
	r.write(path, content)
	before := r.now
	var err error
	r.now, err = before.Reload()
	r.must(err)
	return strings.Join(r.atLaunch.Unfollowed(before, r.now, r.isConfined), "\n")
}

func TestEveryKeyIsFollowedOrGetsANotice(t *testing.T) {
	for _, k := range keys() {
		values, ok := edits[k.name]
		if !ok {
			t.Fatalf("add two values for %s to edits", k.name)
		}
		for _, place := range []string{"user", "administrator", "profiles", "projects"} {
			if k.topLevelOnly && place[0] == 'p' {
				continue
			}
			t.Run(k.name+"/"+place, func(t *testing.T) {
				f := newFixture(t)
				path, other := f.user, f.admin
				first, second := nested(k.name, values[0]), nested(k.name, values[1])
				switch place {
				case "administrator":
					path, other = other, path
				case "profiles":
					f.Flags.Profile = "p"
					first, second = nested("profiles.p", first), nested("profiles.p", second)
				case "projects":
					first, second = nested("projects.PROJECT", first), nested("projects.PROJECT", second)
				}
				switch k.name {
				case "approvals.reviewer":
					f.write(other, nested("approvals.reviewerCommand", `["review"]`))
				case "approvals.reviewerCommand":
					f.write(other, nested("approvals.reviewer", `"auto_review"`))
				}
				f.write(path, first)
				confined, unconfined := f.start(true), f.start(false)
				equal(t, confined.edit(path, "\n\n"+first), "")
				for range 2 {
					notice := confined.edit(path, second)
					lacks(t, notice, "s3cret")
					if k.isFollowed {
						equal(t, notice+confined.edit(path, first), "")
						continue
					}
					contains(t, notice, path+": the change to "+k.name, "waits for the next run")
					equal(t, confined.edit(path, "\n"+second), "")
					contains(t, confined.edit(path, first), k.name, "is undone")
				}
				notice := unconfined.edit(path, second)
				equal(t, !reflect.DeepEqual(inForce(unconfined.now), inForce(unconfined.atLaunch)), k.isFollowed)
				if !k.topLevelOnly {
					contains(t, notice, k.name, "does not reach this command")
				}
			})
		}
	}
}

func TestPresetWaitsOnlyForWhatIsNoHost(t *testing.T) {
	f := newFixture(t)
	r := f.start(true)
	equal(t, r.edit(f.user, `{"presets": ["github"]}`), "")
	equal(t, r.edit(f.user, `{"presets": ["github", "claude"]}`), f.user+": the change to presets waits for the next run")
}

func TestEditWithNoEffectOnTheRunGetsNoNotice(t *testing.T) {
	f := newFixture(t)
	f.Flags.Sandbox = "read-only"
	entry := nested("filesystem.denyRead", `["a"]`)
	equal(t, f.start(true).edit(f.user, `{"isolation": {"mode": "workspace-write"}, "profiles": {"p": `+entry+`}, "projects": {"~/other": `+entry+`}}`), "")
}

func TestEditThatStopsTheNextRunHoldsNoDenialUp(t *testing.T) {
	f := newFixture(t)
	f.Flags.Allow, f.Flags.Publish = []string{"a.test"}, []string{"3000"}
	r := f.start(true)
	for _, clash := range []string{`], }, "isolation": {"mode": "full-access"`, `], "allowedDomains": ["localhost:3000"]`} {
		r.edit(f.user, `{"network": {"deniedDomains": ["a.test"`+clash+`}}`)
		equal(t, len(r.now.Network.Policy.Deny), 1)
		contains(t, notices(r.now), "would not start now")
		f.refuses()
	}
}

func TestVanishedFileStillLimitsRequests(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, nested("network.requests", `[{"host": "a.test", "methods": ["GET"], "decision": "allow"}]`))
	s := f.load()
	f.must(os.Remove(f.user))
	after, err := s.Reload()
	f.must(err)
	equal(t, after.Network.Requests, s.Network.Requests)
}
