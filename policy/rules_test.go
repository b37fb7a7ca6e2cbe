package policy_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

// rules parses a list that is separated by spaces.
func rules(t testing.TB, list string) []policy.Rule {
	t.Helper()
	var parsed []policy.Rule
	for text := range strings.FieldsSeq(list) {
		rule, err := policy.ParseDenyRule(text)
		if err != nil {
			t.Fatal(err)
		}
		rule.Source = "line of " + text
		parsed = append(parsed, rule)
	}
	return parsed
}

func target(t testing.TB, text string) policy.Target {
	t.Helper()
	parsed, err := policy.ParseTarget(text, 0)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func brief(verdict policy.Verdict) string {
	return strings.TrimSpace(fmt.Sprint(verdict.Decision, " ", verdict.Reason, " ", verdict.Rule))
}

const (
	allowed   = "allowed allowlist"
	undecided = "deferred not_listed"
	unlisted  = "blocked not_listed"
	private   = "blocked private_address"
)

func TestCheck(t *testing.T) {
	type verdicts map[string]string
	for _, c := range []struct {
		mode                 policy.Mode
		allow, deny, ceiling string
		want                 verdicts
	}{
		{want: verdicts{"a.test:443": undecided, "a.test": undecided, "203.0.113.7:1": undecided, "localhost:1": undecided}},
		{allow: "a.test", want: verdicts{"a.test:1": allowed + " a.test", "b.a.test:1": undecided, "ba.test:1": undecided, "a.test.b.test:1": undecided}},
		{allow: "*.a.test", want: verdicts{"c.b.a.test:1": allowed + " *.a.test", "a.test:1": undecided, "ba.test:1": undecided}},
		{allow: "*.a.test b.a.test", want: verdicts{"b.a.test:1": allowed + " b.a.test"}},
		{allow: "a.test:5-9", want: verdicts{"a.test:4": undecided, "a.test:5": allowed + " a.test:5-9", "a.test:9": allowed + " a.test:5-9", "a.test:10": undecided}},
		{allow: "a.test:5-9", deny: "*:5-8", want: verdicts{"a.test": allowed + " a.test:5-9", "a.test:8": "blocked denylist *:5-8"}},
		{allow: "b.a.test", deny: "*.a.test", want: verdicts{"b.a.test:1": "blocked denylist *.a.test", "b.a.test": "blocked denylist *.a.test"}},
		{deny: "a.test:1-9 *:10-65535", want: verdicts{"a.test": "blocked denylist a.test:1-9", "b.test": undecided}},
		{allow: "203.0.113.0/24:22", want: verdicts{"203.0.113.7:22": allowed + " 203.0.113.0/24:22", "203.0.113.7:23": undecided, "203.0.114.7:22": undecided}},
		{allow: "localhost:5432", want: verdicts{"[::1]:5432": allowed + " localhost:5432", "localhost:5433": undecided, "127.0.0.2:5432": private}},
		{mode: policy.Open, deny: "203.0.113.0/24", want: verdicts{"[64:ff9b::cb00:7107]:1": "blocked denylist 203.0.113.0/24", "[64:ff9b::c633:6407]:1": "allowed open"}},
		{mode: policy.Open, deny: "b.test", want: verdicts{"a.test:1": "allowed open", "b.test:1": "blocked denylist b.test", "localhost:1": undecided}},
		{mode: policy.Off, allow: "a.test", want: verdicts{"a.test:1": "blocked network_off", "a.test": "blocked network_off"}},
		{mode: policy.Open, allow: "a.test:443", want: verdicts{"a.test": allowed + " a.test:443", "a.test:80": "allowed open", "b.test": "allowed open"}},
		{mode: "misspelt", want: verdicts{"a.test:1": undecided}},
		{allow: "a.test b.test", ceiling: "a.test:443 c.test", want: verdicts{
			"a.test:443": allowed + " a.test", "a.test": allowed + " a.test", "a.test:80": unlisted, "b.test": unlisted, "c.test:1": undecided,
		}},
		{mode: policy.Open, ceiling: "a.test", want: verdicts{"a.test:1": "allowed open", "b.test:1": unlisted}},
	} {
		settings := policy.Settings{Mode: c.mode, Allow: rules(t, c.allow), Deny: rules(t, c.deny)}
		if c.ceiling != "" {
			settings.Ceilings = []policy.Ceiling{{Rules: rules(t, c.ceiling)}}
		}
		decider := policy.Compile(settings)
		for text, want := range c.want {
			got := decider.Check(target(t, text))
			if brief(got) != want || got.Rule != "" && got.Source != "line of "+got.Rule {
				t.Errorf("%+v\n%s: got %+v, want %s", c, text, got, want)
			}
			if got := brief(decider.Decide(t.Context(), target(t, text))); got != strings.Replace(want, "deferred", "blocked", 1) {
				t.Errorf("%+v\n%s: decided %s", c, text, got)
			}
		}
	}
}

func TestZeroValuesRefuse(t *testing.T) {
	open := policy.Compile(policy.Settings{Mode: policy.Open})
	for name, verdict := range map[string]policy.Verdict{
		"verdict": {},
		"host":    open.Check(policy.Target{Port: 80}),
		"address": open.CheckAddress(target(t, "a.test:80"), policy.Address{}),
		"rule":    policy.Compile(policy.Settings{Allow: []policy.Rule{{}}}).Check(target(t, "a.test:80")),
		"ceiling": policy.Compile(policy.Settings{Mode: policy.Open, Ceilings: []policy.Ceiling{{}}}).Check(target(t, "a.test")),
	} {
		if verdict.Allows() {
			t.Errorf("the zero %s allows", name)
		}
	}
}

// A class shows in the least that opens it.
func TestAddressClasses(t *testing.T) {
	for want, addrs := range map[string]string{
		"nothing": `192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0
			198.17.255.255 198.20.0.0 223.255.255.255 ::ffff:203.0.113.1 64:ff9b::203.0.113.1 2002:cb00:7101::1`,
		"allowPrivate": `10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255 198.18.0.2 fc00::1 fdff::1 fec0::1
			::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::1 2001::f5ff:fffe`,
		"its own rule": `127.0.0.1 127.255.0.1 ::1 ::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1:: 169.254.169.254 ::ffff:169.254.169.254
			64:ff9b::169.254.169.254 fe80::1 fe80::1%eth0 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254`,
		"no rule": "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0 224.0.0.1 240.0.0.1 255.255.255.255 ff02::1 100::1 64:ff9b::224.0.0.1",
	} {
		for text := range strings.FieldsSeq(addrs) {
			address, name := policy.Address{IP: netip.MustParseAddr(text)}, target(t, "a.test:8080")
			own := policy.RuleFor(policy.Target{Host: policy.HostFromAddr(address.IP), Port: 8080})
			opens := func(settings policy.Settings) bool {
				return policy.Compile(settings).CheckAddress(name, address).Allows()
			}
			got := "no rule"
			switch {
			case opens(policy.Settings{}), opens(policy.Settings{Mode: policy.Open}):
				got = "nothing"
			case opens(policy.Settings{Private: rules(t, "a.test")}):
				got = "allowPrivate"
			case opens(policy.Settings{Allow: rules(t, "0.0.0.0/1 128.0.0.0/1 ::/1 8000::/1")}):
				got = "a wide range"
			case opens(policy.Settings{Allow: []policy.Rule{own}}):
				got = "its own rule"
			}
			if got != want {
				t.Errorf("%s is opened by %s, want %s", text, got, want)
			}
		}
	}
}

func TestCheckAddress(t *testing.T) {
	decider := policy.Compile(policy.Settings{
		Allow:   rules(t, "10.1.0.0/16:22 169.254.1.0/24 169.0.0.0/8 localhost:5432 203.0.113.9"),
		Deny:    rules(t, "198.51.100.0/24 10.9.0.0/16 192.0.2.0/24:22"),
		Private: rules(t, "*.corp.test:443"),
	})
	for _, c := range []struct {
		target, ip string
		own        bool
		want       string
	}{
		{"a.test:22", "10.1.2.3", false, allowed + " 10.1.0.0/16:22"},
		{"a.test:23", "10.1.2.3", false, private},
		{"a.test:80", "169.254.1.1", false, allowed + " 169.254.1.0/24"},
		{"a.test:80", "169.254.2.1", false, private},
		{"a.test:80", "198.51.100.1", false, "blocked denylist 198.51.100.0/24"},
		{"a.test", "198.51.100.1", false, "blocked denylist 198.51.100.0/24"},
		{"a.test", "192.0.2.1", false, allowed},
		{"a.test:22", "192.0.2.1", false, "blocked denylist 192.0.2.0/24:22"},
		{"a.corp.test:443", "10.2.0.1", false, allowed + " *.corp.test:443"},
		{"a.corp.test:80", "10.2.0.1", false, private},
		{"a.corp.test:443", "10.2.0.1", true, private},
		{"a.corp.test:443", "10.9.0.1", false, "blocked denylist 10.9.0.0/16"},
		{"a.test:80", "203.0.113.8", true, private},
		{"a.test:80", "203.0.113.9", true, allowed + " 203.0.113.9"},
		{"a.test:80", "127.0.0.1", false, private},
		{"a.test:5432", "127.0.0.1", false, allowed + " localhost:5432"},
		{"localhost:80", "::1", true, allowed},
	} {
		address := policy.Address{IP: netip.MustParseAddr(c.ip), Own: c.own}
		if got := brief(decider.CheckAddress(target(t, c.target), address)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, count := range []int{10, 100_000} {
		var list strings.Builder
		for i := range count / 2 {
			fmt.Fprintf(&list, "*.host%d.test:443 11.%d.%d.0/24 ", i, i/256, i%256)
		}
		decider := policy.Compile(policy.Settings{Allow: rules(b, list.String()), Deny: rules(b, "*:22")})
		for _, text := range []string{"a.host3.test:443", "a.host3.test", "a.unlisted.test:443", "11.0.3.1:443"} {
			b.Run(fmt.Sprintf("rules=%d/%s", count, text), func(b *testing.B) {
				to := target(b, text)
				for b.Loop() {
					decider.Check(to)
				}
			})
		}
	}
}
