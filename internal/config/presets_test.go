package config

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestAgentStateIsPrivateUnlessGranted(t *testing.T) {
	f := newFixture(t)
	state := filepath.Join(f.Dirs.Home, ".claude")
	hooks := filepath.Join(state, "settings.json")
	f.Flags = Flags{Preset: []string{"claude", "claude"}, Env: []string{"DISABLE_TELEMETRY=0"}}
	s := f.load()
	equal(t, decision(t, s, "api.anthropic.com"), policy.Allowed)
	equal(t, s.Filesystem.Caches, []Path{{Path: state, Optional: true, Source: "preset claude"}})
	equal(t, s.Filesystem.AllowWrite, nil)
	equal(t, slices.Contains(pathsOf(s.Filesystem.DenyWrite), filepath.Join(f.Project, ".mcp.json")), true)
	equal(t, slices.Contains(s.Environment.Pass, "ANTHROPIC_API_KEY"), true)
	equal(t, []string{s.Environment.Set["CLAUDE_CONFIG_DIR"], s.Environment.Set["DISABLE_TELEMETRY"]}, []string{state, "0"})

	f.Flags.Write = []string{state}
	f.write(f.user, `{"credentials": [{"env": "KEY", "hosts": ["a.test"], "from": {"env": "ANTHROPIC_API_KEY"}}]}`)
	s = f.load()
	equal(t, s.Filesystem.Caches, nil)
	equal(t, slices.Contains(pathsOf(s.Filesystem.DenyWrite), hooks), true)
	equal(t, slices.Contains(s.Environment.Pass, "ANTHROPIC_API_KEY"), false)
}

func TestMissingToolGrantsNoHost(t *testing.T) {
	f := newFixture(t)
	f.Flags.Preset = []string{"npm"}
	s := f.load()
	equal(t, s.Network.Policy.Allow, nil)
	contains(t, notices(s), "preset npm: it allows no registry: npm is not on PATH")
}

func TestMissingToolLeavesItToItsVariables(t *testing.T) {
	f := newFixture(t)
	f.Flags.Preset = []string{"npm", "go"}
	f.Env = append(f.Env, "GOSUMDB=sum.test")
	equal(t, f.load().EmptyPresets, []string{"npm", "go"})
	warnings, err := Check(f.Request, nil)
	f.must(err)
	contains(t, strings.Join(warnings, "\n"), "npm_config_registry holds no URL", "GOPROXY holds no URL")

	f.Env = append(f.Env, "NPM_CONFIG_REGISTRY=https://me:s3cret@npm.test/", "npm_config_@corp:registry=https://corp.test", "GOPROXY=https://go.test,direct")
	s := f.load()
	for _, host := range []string{"npm.test", "corp.test", "go.test", "sum.test"} {
		equal(t, decision(t, s, host), policy.Allowed)
	}
	equal(t, len(s.Network.Policy.Allow), 4)
	equal(t, s.Environment.Set["npm_config_registry"], "https://npm.test/")
	warnings, err = Check(f.Request, nil)
	f.must(err)
	equal(t, slices.Concat(warnings, s.EmptyPresets), nil)

	// `npm run` takes these from the project's .npmrc.
	f.Env = append(f.Env, "npm_execpath=/npm")
	equal(t, f.load().EmptyPresets, []string{"npm"})
}

func TestGoProxyLists(t *testing.T) {
	found, err := interpretGo(map[string]string{
		"GOPROXY": "https://u:s3cret@a.test/go|b.test:8443,file:///srv/go,direct", "GOSUMDB": "sum.test+key https://u:s3cret@c.test",
	})
	equal(t, err, nil)
	equal(t, found.Hosts, []string{"a.test:443", "b.test:8443", "c.test:443"})
	equal(t, found.Variables, map[string]string{
		"GOPROXY": "https://a.test/go|https://b.test:8443,file:///srv/go,direct", "GOSUMDB": "sum.test+key https://c.test",
	})
}

func FuzzInterpretGo(f *testing.F) {
	f.Add("https://u:p@a.test|b.test,,direct", "sum.test+key c.test")
	f.Add("off", "off")
	f.Fuzz(func(t *testing.T, proxies, sums string) {
		found, _ := interpretGo(map[string]string{"GOPROXY": proxies, "GOSUMDB": sums})
		for _, host := range found.Hosts {
			lacks(t, host, "@")
			lacks(t, host, "*")
		}
	})
}

func FuzzInterpretNpm(f *testing.F) {
	f.Add([]byte(`{"registry": "https://u:p@a.test:8443/npm/?key=1", "@scope:registry": "http://[::1]/", "audit": true}`))
	f.Add([]byte(`{"registry": "https://*.test/"}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		settings, _ := stringsOf(output)
		found, _ := interpretNpm(settings)
		for _, host := range found.Hosts {
			lacks(t, host, "@")
			lacks(t, host, "*")
		}
		for _, value := range found.Variables {
			if address, err := url.Parse(value); err == nil && (address.User != nil || address.RawQuery != "") {
				t.Errorf("%q may hold a secret", value)
			}
		}
	})
}
