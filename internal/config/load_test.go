package config

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

func TestDefaults(t *testing.T) {
	s := newFixture(t).load()
	equal(t, s.Isolation, Isolation{Mode: Sourced[Mode]{WorkspaceWrite, "default"}, Backend: sandbox.Auto})
	equal(t, s.Network, Network{Policy: policy.Settings{Mode: policy.Filtered}, UpstreamFromHost: true, ProxyEnv: true})
	equal(t, s.Approvals, Approvals{Policy: AskOnRequest, Timeout: time.Minute, Reviewer: ReviewByUser})
	equal(t, s.Actions, nil)
	equal(t, s.Notices, nil)
}

func TestEveryKeyTakesEffect(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, f.sample("everything.json"))
	s := f.load()
	for _, k := range keys() {
		shown := k.show(s)
		if len(shown.Items) > 0 {
			shown.Source = shown.Items[0].Source
		}
		if !strings.HasPrefix(string(shown.Source), f.user+":") {
			t.Errorf("%s does not come from the sample: %+v", k.name, shown)
		}
	}
	equal(t, s.Network.Publish, []PublishedPort{{3000, 3000}, {8080, 80}})
	equal(t, s.Network.Upstream.String(), "http://build:s3cret@proxy.example.com:3128")
	equal(t, s.Network.Requests[0].Methods, []string{"POST"})
	equal(t, pathsOf(s.Filesystem.AllowRead), []string{filepath.Join(f.Dirs.Home, "Données partagées")})
	equal(t, pathsOf(s.Filesystem.AllowWrite), []string{filepath.Join(f.root, "out")})
	equal(t, s.Approvals.Timeout, 2*time.Minute)
	equal(t, s.Approvals.WebhookSecretFile, filepath.Join(f.Dirs.Config, "webhook.key"))
	equal(t, s.Approvals.ReviewerCommand, []string{filepath.Join(f.Dirs.Config, "bin", "review"), "--key=s3cret"})
	equal(t, *s.Credentials[1].From.GitHubApp, GitHubApp{"12", 34, filepath.Join(f.Dirs.Home, "app.pem")})
	equal(t, *s.Actions, Actions{Allow, Allow, Deny, Allow, Deny, []BranchRule{{"main", Deny, false, Source(f.user + ":61")}}, "", []string{"example/docs"}})
	equal(t, s.Clients, map[string]Client{"runner": {TokenFile: filepath.Join(f.Dirs.Config, "runner.token"), Profile: "ci",
		Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.7/32"), netip.MustParsePrefix("2001:db8::/64")}}})
}

func TestAliases(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"isolation": {"mode": "danger-full-access", "network": true, "backend": "os"}}`)
	s := f.load()
	equal(t, fmt.Sprint(s.Isolation.Mode.Value, " ", s.Network.Policy.Mode, " ", s.Isolation.Backend), "full-access open auto")
	f.write(f.user, `{"isolation": {"network": false}}`)
	equal(t, f.load().Network.Policy.Mode, policy.Off)
}

func TestUpstreamProxy(t *testing.T) {
	f := newFixture(t)
	f.write(f.admin, `{"network": {"upstreamProxy": "socks5h://proxy.test"}}`)
	for value, want := range map[string]string{`{}`: "socks5h://proxy.test false", `{"upstreamProxy": ""}`: "<nil> false", `{"upstreamProxy": null}`: "<nil> true"} {
		f.write(f.user, `{"network": `+value+`}`)
		s := f.load()
		equal(t, fmt.Sprintf("%v %t", s.Network.Upstream, s.Network.UpstreamFromHost), want)
	}
}

func TestEachLayerOutranksTheOneBelow(t *testing.T) {
	f := newFixture(t)
	const ask = `"approvals": {"policy": "never"}`
	winner := func() string { return string(f.load().SourceOf("approvals.policy")) }
	f.write(f.admin, `{`+ask+`}`)
	equal(t, winner(), f.admin+":1")
	f.write(f.user, `{`+ask+`}`)
	equal(t, winner(), f.user+":1")
	f.write(f.user, `{"profiles": {"p": {`+ask+"}},\n"+`"projects": {"PROJECT/": {`+ask+"}},\n"+ask+`}`)
	equal(t, winner(), f.user+":2")
	f.Env = []string{"EGRESSBOX_PROFILE=p"}
	equal(t, winner(), f.user+":1")
	f.Env = append(f.Env, "EGRESSBOX_ASK=untrusted")
	equal(t, winner(), "EGRESSBOX_ASK")
	f.Flags.Ask = "on-request"
	equal(t, winner(), "--ask")
	equal(t, f.load().Approvals.Policy, AskOnRequest)
}

func TestListsAddUp(t *testing.T) {
	f := newFixture(t)
	allow := func(host string) string { return `"network": {"allowedDomains": ["` + host + `"]}` }
	f.write(f.admin, `{`+allow("a.test")+`}`)
	f.write(f.user, `{`+allow("b.test")+`, "profiles": {"p": {`+allow("d.test")+`}, "q": {`+allow("no.test")+`}},
		"projects": {"PROJECT": {`+allow("c.test")+`}, "PROJECT/src": {`+allow("no.test")+`}}}`)
	f.Flags = Flags{Profile: "p", Allow: []string{"e.test"}}
	s := f.load()
	equal(t, joinRules(s.Network.Policy.Allow), "a.test, b.test, c.test, d.test, e.test")

	client, err := s.ForProfile("q")
	f.must(err)
	equal(t, joinRules(client.Network.Policy.Allow), "a.test, b.test, no.test, e.test")
	_, err = s.ForProfile("absent")
	contains(t, fmt.Sprint(err), `no profile "absent"`, "p, q")
}

func TestFlags(t *testing.T) {
	f := newFixture(t)
	f.write(filepath.Join(f.WorkDir, "own.json"), `{"environment": {"set": {"A": "file", "B": "file"}}}`)
	f.write(f.user, `not read`)
	f.Flags = Flags{
		Config: "own.json", Read: []string{"../a*[", "~/b"}, Write: []string{"."}, GitWrite: true,
		Env: []string{"A", "B=x=\xff", "C=", "AWS_*"}, Publish: []string{"81:80", "81:80"}, Webhook: "http://127.0.0.1:9/x",
	}
	s := f.load()
	equal(t, pathsOf(s.Filesystem.AllowRead), []string{filepath.Join(f.Project, "a*["), filepath.Join(f.Dirs.Home, "b")})
	equal(t, s.Filesystem.AllowWrite, []Path{{Path: f.WorkDir, Source: "--write"}})
	equal(t, s.Filesystem.AllowGitWrite, true)
	equal(t, s.Environment, Environment{InheritSafe, []string{"A", "AWS_*"}, map[string]string{"B": "x=\xff", "C": ""}})
	equal(t, s.Network.Publish, []PublishedPort{{81, 80}})
	equal(t, s.Approvals.WebhookURL.Port(), "9")
}

func TestBadFlags(t *testing.T) {
	for want, flags := range map[string]Flags{
		`--sandbox: unknown value "readonly"; did you mean "read-only"?`: {Sandbox: "readonly"},
		`--preset: unknown value "pip"`:                                  {Preset: []string{"pip"}},
		`--allow: bad allow rule "*"`:                                    {Allow: []string{"*"}},
		`--deny: bad rule ""`:                                            {Deny: []string{""}},
		`--read: the path is empty`:                                      {Read: []string{""}},
		`--env: "" is not a variable's name`:                             {Env: []string{"=x"}},
		`--publish: "70000" is not PORT`:                                 {Publish: []string{"70000"}},
		`absent.json does not exist`:                                     {Config: "absent.json"},
		`--profile: there is no profile "ci"`:                            {Profile: "ci"},
		`port 80 is already published`:                                   {Publish: []string{"80:1", "80:2"}},
		`port 3000 cannot be published`:                                  {Publish: []string{"80:3000"}, Allow: []string{"127.0.0.1:2000-3000"}},
		`so --allow would have no effect`:                                {Sandbox: "full-access", Allow: []string{"a.test"}},
		`so --deny would have no effect`:                                 {Sandbox: "full-access", Deny: []string{"a.test"}},
		`so --network would have no effect`:                              {Sandbox: "full-access", Network: "off"},
		`so --overlay would have no effect`:                              {Sandbox: "full-access", OtherConfining: []string{"--overlay"}},
	} {
		f := newFixture(t)
		f.Flags = flags
		f.refuses(want)
	}
	f := newFixture(t)
	f.Flags = Flags{Publish: []string{"80:3001"}, Allow: []string{"localhost:2000-3000"}}
	f.load()
	f.Flags = Flags{Sandbox: "full-access", Network: "open"}
	equal(t, f.load().Isolation.Mode, Sourced[Mode]{FullAccess, "--sandbox"})
}

func TestAdministratorHolds(t *testing.T) {
	f := newFixture(t)
	f.write(f.admin, `{"network": {"strictAllowlist": true, "allowedDomains": ["*.ok.test"], "deniedDomains": ["no.ok.test"],
		"requests": [{"host": "a.ok.test", "decision": "deny"}]}, "presets": ["pypi"],
		"filesystem": {"globsMatchExistingOnly": false}, "actions": {"push": "ask", "tracker": "deny", "branches": {"main": "deny"}}}`)
	f.write(f.user, `{"network": {"strictAllowlist": false, "allowedDomains": ["no.ok.test", "user.test"]},
		"filesystem": {"globsMatchExistingOnly": true}, "actions": {"push": "deny", "tracker": "allow", "branches": {"main": "allow"}},
		"commands": {"rules": [{"prefix": ["curl"], "decision": "allow", "outside": true}]}}`)
	f.Flags = Flags{Network: "open", Allow: []string{"flag.test"}, Preset: []string{"cargo"}}
	s := f.load()
	for host, want := range map[string]policy.Decision{
		"a.ok.test": policy.Allowed, "pypi.org": policy.Allowed,
		"no.ok.test": policy.Blocked, "user.test": policy.Blocked, "flag.test": policy.Blocked, "crates.io": policy.Blocked,
	} {
		equal(t, decision(t, s, host), want)
	}
	equal(t, []Choice{s.Actions.Push, s.Actions.PushFloor, s.Actions.Tracker}, []Choice{Deny, Ask, Deny})
	equal(t, []bool{s.Actions.Branches[0].TightenOnly, s.Network.Requests[0].TightenOnly}, []bool{true, true})
	equal(t, []bool{s.Commands[0].Outside, s.Filesystem.GlobsMatchExistingOnly}, []bool{false, false})
	contains(t, notices(s), "actions.tracker stays", `"outside" is ignored`, "globsMatchExistingOnly stays")

	f.Flags = Flags{Sandbox: "full-access"}
	f.refuses("the administrator asks for confinement at " + f.admin + ":1")
	f.Flags = Flags{Backend: "app"}
	f.refuses("cannot hold the administrator's denial")
	f.write(f.admin, `{"network": {"allowedDomains": ["a.test"]}}`)
	f.Flags.Sandbox = "full-access"
	equal(t, f.load().Commands[0].Outside, true)
}

func TestStrictListOfTheUser(t *testing.T) {
	f := newFixture(t)
	f.write(f.admin, `{"network": {"allowedDomains": ["admin.test"]}}`)
	f.write(f.user, `{"network": {"strictAllowlist": true}, "projects": {"PROJECT": {"network": {"allowedDomains": ["a.test"]}}}}`)
	s := f.load()
	equal(t, decision(t, s, "a.test"), policy.Allowed)
	equal(t, decision(t, s, "admin.test"), policy.Blocked)
	equal(t, decision(t, s, "other.test"), policy.Blocked)
}

func BenchmarkLoad(b *testing.B) {
	rules := func(count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "\"host%d.example.com\",\n", i)
		}
		return `{"network": {"allowedDomains": [` + text.String() + `]}}`
	}
	for name, content := range map[string]string{"none": "", "typical": newFixture(b).sample("typical.json"), "10k": rules(10_000), "100k": rules(100_000)} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b)
			if content != "" {
				f.write(f.user, content)
			}
			b.ReportAllocs()
			for b.Loop() {
				f.load()
			}
		})
	}
}
