package config

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/egressbox/egressbox/policy"
)

func TestCheckWarns(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"network": {"allowedDomains": ["a.x.test:443", "*.github.io", "*.y.test"],
		"deniedDomains": ["*.x.test", "a.y.test", "*:22"]},
		"profiles": {"p": {"network": {"allowedDomains": ["b.test:22"]}}, "closed": {"network": {"deniedDomains": ["*"]}}}}`)
	warnings, err := Check(f.Request, nil)
	f.must(err)
	equal(t, warnings, []string{
		f.user + ":1: the allow rule a.x.test:443 has no effect, since the deny rule *.x.test (" + f.user + ":2) covers all of it",
		f.user + ":1: anyone can get a name under *.github.io and receive data there; name the hosts that you need",
		f.user + ":3: the allow rule b.test:22 has no effect, since the deny rule *:22 (" + f.user + ":2) covers all of it",
	})
}

func TestCheckWarnsOfSharedHostingInEveryGrant(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"network": {"allowPrivate": ["*.elb.amazonaws.com", "*.corp.test"]},
		"profiles": {"p": {"credentials": [{"env": "KEY", "hosts": ["*.amazonaws.com", "ec2.*.amazonaws.com"], "from": {"env": "REAL"}}]}}}`)
	warnings, err := Check(f.Request, nil)
	f.must(err)
	equal(t, warnings, []string{
		f.user + ":1: anyone can get a name under *.elb.amazonaws.com and have it lead into your private network; name the hosts that you need",
		f.user + ":2: anyone can get a name under *.amazonaws.com and be sent the secret of KEY; name the hosts that you need",
	})
}

func TestCheckMergesEveryEntry(t *testing.T) {
	f := newFixture(t)
	for _, entries := range []string{`"profiles": {"p"`, `"projects": {"~/other"`} {
		f.write(f.user, `{"network": {"publish": [3000]}, `+entries+`: {"network": {"allowedDomains": ["localhost:3000"]}}}}`)
		f.load()
		_, err := Check(f.Request, nil)
		contains(t, fmt.Sprint(err), "port 3000 cannot be published")
	}
}

func TestCheckHoldsEntriesToTheTopLevel(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"network": {"allowedDomains": ["localhost:3000"]}, "projects": {"~/other": {"network": {"publish": [3000]}}}}`)
	_, err := Check(f.Request, nil)
	contains(t, fmt.Sprint(err), "port 3000 cannot be published")

	f.write(f.admin, `{"filesystem": {"denyRead": ["~/.ssh"]}}`)
	f.write(f.user, `{"projects": {"~/other": {"isolation": {"mode": "full-access"}}}}`)
	_, err = Check(f.Request, nil)
	contains(t, fmt.Sprint(err), "the administrator asks for confinement at "+f.admin)

	f.write(f.admin, `{"profiles": {"p": {"network": {"deniedDomains": ["a.test"]}}}}`)
	f.write(f.user, `{"commands": {"rules": [{"prefix": ["gh"], "decision": "allow", "outside": true}]}}`)
	warnings, err := Check(f.Request, nil)
	f.must(err)
	contains(t, fmt.Sprint(warnings), `"outside" is ignored`)
}

// crowded writes a file with count each of projects, profiles, clients, allow rules and deny rules.
func (f *fixture) crowded(count int) {
	var projects, profiles, clients, allowed, denied strings.Builder
	for i := range count {
		folder := filepath.Join(f.Dirs.Home, fmt.Sprint("p", i))
		f.must(os.MkdirAll(folder, 0o700))
		entry := fmt.Sprintf(`{"network": {"allowedDomains": ["h%d.test"]}, "filesystem": {"allowWrite": [%q]}}`, i, folder)
		fmt.Fprintf(&projects, "%q: %s,\n", folder, entry)
		fmt.Fprintf(&profiles, `"p%d": %s,`, i, entry)
		fmt.Fprintf(&clients, `"c%d": {"tokenFile": "token", "profile": "p%[1]d"},`, i)
		fmt.Fprintf(&allowed, `"a%d.test",`, i)
		fmt.Fprintf(&denied, `"d%d.test",`, i)
	}
	f.write(f.user, fmt.Sprintf(`{"projects": {%s}, "profiles": {%s}, "clients": {%s}, "network": {"allowedDomains": [%s], "deniedDomains": [%s]}}`,
		&projects, &profiles, &clients, &allowed, &denied))
}

// Each look at the disk and each merged list allocates, so bytes stand for work.
func TestCheckIsLinear(t *testing.T) {
	f := newFixture(t)
	work := func(count int) uint64 {
		f.crowded(count)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Check(f.Request, nil)
		runtime.ReadMemStats(&after)
		f.must(err)
		return after.TotalAlloc - before.TotalAlloc
	}
	if few, many := work(100), work(800); many > 10*few {
		t.Errorf("eight times the entries take %d bytes in place of %d", many, few)
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			f := newFixture(b)
			f.crowded(count)
			for b.Loop() {
				_, err := Check(f.Request, nil)
				f.must(err)
			}
		})
	}
}

func TestCoverIndexAgreesWithAPlainSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	hosts := []string{"*", "a.test", "b.a.test", "*.a.test", "*.b.a.test", "*.test", "localhost", "127.0.0.0/8",
		"203.0.113.7", "203.0.113.0/24", "0.0.0.0/0", "[2001:db8::1]", "[2001:db8::/32]"}
	ports := []string{"", ":1", ":2", ":1-2", ":2-5", ":3-4", ":1-9"}
	draw := func() policy.Rule { return rule(t, hosts[random.IntN(len(hosts))]+ports[random.IntN(len(ports))]) }
	for range 5000 {
		rules, wanted := []policy.Rule{draw(), draw(), draw(), draw(), draw()}, draw()
		_, found := newCoverIndex(rules).covering(wanted)
		if found != slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Covers(wanted) }) {
			t.Fatalf("%v in %v: found is %t", wanted, rules, found)
		}
	}
}

func TestShowGivesSourcesAndNoSecret(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, f.sample("everything.json"))
	s := f.load()
	var encoded strings.Builder
	f.must(s.WriteJSON(&encoded))
	for _, shown := range []string{f.shown(s), encoded.String()} {
		lacks(t, shown, "s3cret")
		contains(t, shown, "http://(hidden)@proxy.example.com:3128", "static.crates.io", "preset cargo", "DATABASE=(hidden)")
	}
	var decoded struct{ Settings map[string]Setting }
	f.must(json.Unmarshal([]byte(encoded.String()), &decoded))
	equal(t, decoded.Settings["network.proxyEnv"], Setting{Value: false, Source: Source(f.user + ":23")})
	equal(t, decoded.Settings["network.deniedDomains"].Items[1], Item{"*:25", Source(f.user + ":15")})
}

// conforms judges value by the keywords that the printed schema uses.
func conforms(root, rules map[string]any, value any) bool {
	if rules["$ref"] == "#/definitions/entry" {
		rules = root["definitions"].(map[string]any)["entry"].(map[string]any)
	}
	if options, ok := rules["anyOf"].([]any); ok && rules["type"] == nil {
		return slices.ContainsFunc(options, func(option any) bool { return conforms(root, option.(map[string]any), value) })
	}
	if options, ok := rules["enum"].([]any); ok {
		return slices.Contains(options, value)
	}
	switch value := value.(type) {
	case map[string]any:
		properties, _ := rules["properties"].(map[string]any)
		for name, child := range value {
			childRules, ok := properties[name].(map[string]any)
			if !ok {
				childRules, ok = rules["additionalProperties"].(map[string]any)
			}
			if !ok || !conforms(root, childRules, child) {
				return false
			}
		}
		hasRequired := func(of any) bool {
			required, _ := of.(map[string]any)["required"].([]any)
			return !slices.ContainsFunc(required, func(name any) bool { return value[name.(string)] == nil })
		}
		either, _ := rules["anyOf"].([]any)
		return rules["type"] == "object" && hasRequired(rules) && (either == nil || slices.ContainsFunc(either, hasRequired))
	case []any:
		least, _ := rules["minItems"].(float64)
		return rules["type"] == "array" && len(value) >= int(least) &&
			!slices.ContainsFunc(value, func(item any) bool { return !conforms(root, rules["items"].(map[string]any), item) })
	default:
		return rules["type"] == map[string]string{"string": "string", "bool": "boolean", "float64": "integer", "<nil>": "null"}[fmt.Sprintf("%T", value)]
	}
}

// The schema and the reader must agree on the sample with each of its values swapped for other types.
func TestSchemaAgreesWithTheReader(t *testing.T) {
	f := newFixture(t)
	var printed strings.Builder
	f.must(WriteSchema(&printed))
	var root map[string]any
	f.must(json.Unmarshal([]byte(printed.String()), &root))
	sample, err := hujson.Parse([]byte(f.sample("everything.json")))
	f.must(err)
	sample.Standardize()
	agree := func() (accepted bool) {
		var value any
		if json.Unmarshal(sample.Pack(), &value) != nil {
			return false // a key was swapped
		}
		_, err := f.parseFile(f.user, sample.Pack())
		if valid := conforms(root, root, value); valid != (err == nil) && !strings.Contains(fmt.Sprint(err), "exactly one of") {
			t.Fatalf("the schema says %t, and the reader %v, of %s", valid, err, sample.Pack())
		}
		return err == nil
	}
	equal(t, agree(), true)
	for _, value := range slices.Collect(sample.All()) {
		original := value.Value
		for _, other := range []string{"null", "true", "7", "[]", "{}", `{"unknown": null}`} {
			value.Value = hujson.Literal(other)
			agree()
		}
		value.Value = original
	}
}

func TestManualIsTrue(t *testing.T) {
	f := newFixture(t)
	f.Env = append(f.Env, "npm_config_registry=https://npm.test", "GOPROXY=https://go.test")
	manual := f.read("../../docs/configuration.md") + f.read("../../docs/presets.md") + f.read("../../docs/agents.md")
	blocks := regexp.MustCompile("(?s)```jsonc\r?\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, block := range blocks {
		f.write(f.user, block[1])
		if warnings, err := Check(f.Request, nil); err != nil || warnings != nil {
			t.Errorf("%v %v in:\n%s", err, warnings, block[1])
		}
	}
	for _, name := range presetNames {
		p, err := (&presetStore{asksNoTool: true}).get(name, &f.Request)
		f.must(err)
		equal(t, p.notices, nil)
		for _, word := range slices.Concat([]string{name}, p.Hosts, p.Caches, p.Pass, p.DenyWrite) {
			if !strings.Contains(manual, "`"+word+"`") {
				t.Errorf("the manual lacks %s of the preset %s", word, name)
			}
		}
	}
}
