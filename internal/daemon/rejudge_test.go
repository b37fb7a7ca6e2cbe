package daemon

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/policy"
)

func TestRejudge(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(path, text string) {
		must(os.MkdirAll(filepath.Dir(path), 0o700))
		must(os.WriteFile(path, []byte(text), 0o600))
	}
	home, shop, broken := t.TempDir(), t.TempDir(), t.TempDir()
	folders := dirs.Dirs{Home: home, Config: filepath.Join(home, "config"), State: filepath.Join(home, "state"), Cache: filepath.Join(home, "cache")}
	request := config.Request{Dirs: folders, AdminFile: filepath.Join(home, "admin.json")}
	write(request.AdminFile, `{"network": {"strictAllowlist": true, "allowedDomains": ["*.example.com", "10.1.2.3"]}}`)
	write(folders.SettingsFile(), `{
		"network": {"strictAllowlist": true, "allowedDomains": ["api.example.com", "10.1.2.3"], "deniedDomains": ["192.0.2.0/24"]},
		"profiles": {"ci": {"network": {"allowedDomains": ["ci.example.com"]}}},
		"clients": {"runner": {"tokenFile": "runner.token", "profile": "ci"}}}`)
	write(filepath.Join(shop, ".egressbox", "sandbox.json"), `{"network": {"deniedDomains": ["api.example.com"]}}`)
	write(filepath.Join(broken, ".egressbox", "sandbox.json"), `{`)
	scope, err := workspace.Place{Dirs: folders, Request: request}.Load()
	must(err)
	rules := savedRules{scope, config.Editor{Dirs: folders}}

	for name, test := range map[string]struct {
		host, run, project, rule string
		was                      policy.Reason
		want                     string
	}{
		"a client's profile allows it":      {host: "ci.example.com", run: "runner", was: "not_listed", want: "allowed allowlist"},
		"the user's strict list can grow":   {host: "ci.example.com", was: "not_listed", want: "deferred not_listed"},
		"the administrator's cannot":        {host: "example.org", was: "not_listed", want: "blocked not_listed"},
		"it is allowed since":               {host: "api.example.com", was: "timeout", want: "allowed allowlist"},
		"but not in that repository":        {host: "api.example.com", project: shop, was: "timeout", want: "blocked denylist"},
		"the repository's file is broken":   {host: "api.example.com", project: broken, was: "timeout", want: " "},
		"its address is still denied":       {host: "api.example.com", rule: "192.0.2.0/24", was: "denylist", want: "blocked denylist"},
		"its address is no longer denied":   {host: "api.example.com", rule: "198.51.100.0/24", was: "denylist", want: "allowed allowlist"},
		"it was unlisted, and still is":     {host: "ci.example.com", was: "open", want: "deferred not_listed"},
		"it was unlisted, and is no more":   {host: "api.example.com", was: "open", want: "allowed allowlist"},
		"no rule lifts UDP":                 {host: "api.example.com", was: "not_tcp", want: "blocked not_tcp"},
		"no rule lifts a mismatch":          {host: "api.example.com", was: "name_mismatch", want: "blocked name_mismatch"},
		"nor a name's private address":      {host: "api.example.com", was: "private_address", want: "blocked private_address"},
		"a private address has its own now": {host: "10.1.2.3", was: "private_address", want: "allowed allowlist"},
	} {
		host, err := policy.ParseHost(test.host)
		must(err)
		event := policy.Event{Run: test.run, Host: host, Port: 443, Verdict: policy.Verdict{Decision: policy.Blocked, Reason: test.was, Rule: test.rule}}
		now := rules.Rejudge([]api.Block{{Event: event, Project: test.project}})[0]
		if got := string(now.Decision) + " " + string(now.Reason); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
