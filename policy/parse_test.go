package policy_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

var ruleSpellings = map[string]string{
	"\t Example.COM. \r\n":       "example.com",
	"https://example.com/":       "example.com",
	"git+ssh://example.com":      "example.com",
	"http://example.com:8080":    "example.com:8080",
	"https://*.Example.com./":    "*.example.com",
	"example.com:5432-5439":      "example.com:5432-5439",
	"example.com:80-80":          "example.com:80",
	"example.com:1-65535":        "example.com",
	"*.BÜCHER.example":           "*.xn--bcher-kva.example",
	"a_b.bücher.example":         "a_b.xn--bcher-kva.example",
	"203.0.113.7/32":             "203.0.113.7",
	"203.0.113.0/24:22":          "203.0.113.0/24:22",
	"::ffff:203.0.113.0/120":     "203.0.113.0/24",
	"[2001:DB8::1]:443":          "[2001:db8::1]:443",
	"[2001:db8::/32]:443":        "[2001:db8::/32]:443",
	"[2001:db8::1]":              "2001:db8::1",
	"127.0.0.1:5432":             "localhost:5432",
	"http://[::1]:3000/":         "localhost:3000",
	policy.HostAlias + ":80":     "localhost:80",
	"*.github.io":                "*.github.io",
	"EC2.*.Amazonaws.com.:443":   "ec2.*.amazonaws.com:443",
	"https://api-*.example.com/": "api-*.example.com",
	"*-api.bücher.example":       "*-api.xn--bcher-kva.example",
	"*.dkr.ecr.*.amazonaws.com":  "*.dkr.ecr.*.amazonaws.com",
	"*.*.example.co.uk":          "*.*.example.co.uk",
	"*.internal":                 "*.internal",
	"*.example.co.za":            "*.example.co.za",
}

// badRules maps a rule that is never valid to a part of its error.
var badRules = map[string]string{
	"":                          "empty",
	".example.com:22":           `write "*.example.com:22" or "example.com:22": the first is the names below it, the second that name alone`,
	"https://example.com/a/b":   `"example.com" is wider`,
	"example.com:8080/?q=1":     `"example.com:8080" is wider`,
	"git@example.com":           `"example.com" is wider`,
	"http://203.0.113.0/24":     `"203.0.113.0" is wider`,
	"*example.com":              "only below a registrable domain",
	"example.*":                 "only below a registrable domain",
	"example.*.uk":              "only below a registrable domain",
	"*.shop-*.co.uk":            "only below a registrable domain",
	"a.*.ck":                    "only below a registrable domain",
	"db-*.internal":             "only below a registrable domain",
	"**.example.com":            "at most one star",
	"a-*.*.example.com":         "at most one star",
	"bü*.example.com":           "international name",
	"a*..example.com":           "1 to 63",
	"10.*.0.1":                  "write a range",
	"10.0.0.*":                  "write a range",
	"2001:db8::*":               "write a range",
	"[2001:db8::1/32]:22":       `write "[2001:db8::/32]:22" or "[2001:db8::1]:22": the first is the whole range`,
	"*.203.0.113.7":             "write a range",
	"a.com, b.com":              "a rule for each",
	"203.0.113.7/24:22":         `write "203.0.113.0/24:22" or "203.0.113.7:22"`,
	"203.0.113.0/33":            "a range is written as",
	"example.com:*":             "leave the port out",
	"example.com:90-80":         "write 80-90",
	"example.com:0":             "1 to 65535",
	"example.com:80-":           "1 to 65535",
	"127.1":                     "four decimal numbers",
	"://example.com":            "neither a host nor a URL",
	"a\x1b[2J.com":              `'\x1b'`,
	"a\u202eb.com":              "international name",
	strings.Repeat("a.", 10000): "longer than 1024 bytes",
}

// wideRules may deny, but not allow.
var wideRules = map[string]string{
	"*": "--network open", "*:22": "--network open", "0.0.0.0/0": "--network open", "[::/0]:443": "--network open", "::ffff:0:0/96": "--network open",
	"*.com": `"*.example.com"`, "*.co.uk:443": `"*.example.co.uk:443"`, "*.CO。UK": "anyone can register", "*.ck": "anyone can register",
	"*.za": "anyone can register", "*.co.za": "anyone can register",
	"localhost": `"localhost:5432"`, "::1": `"localhost:5432"`, "127.0.0.0/8": `"127.0.0.0/8:5432"`,
}

func TestRuleSpellings(t *testing.T) {
	for text, want := range ruleSpellings {
		if got, err := policy.ParseAllowRule(text); err != nil || got.String() != want {
			t.Errorf("%q reads as %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestRuleErrorsOfferAFix(t *testing.T) {
	for text, want := range badRules {
		if _, err := policy.ParseDenyRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want an error with %s", text, err, want)
		}
	}
	for text, want := range wideRules {
		rules(t, text)
		if _, err := policy.ParseAllowRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("allowing %q: got %v, want an error with %s", text, err, want)
		}
	}
}

func TestRuleFor(t *testing.T) {
	for text, want := range map[string]string{
		"example.com": "example.com", "example.com:80": "example.com", "example.com:443": "example.com", "example.com:22": "example.com:22",
		"localhost:80": "localhost:80", "127.0.0.2:443": "127.0.0.2:443", "[2001:db8::1]:22": "[2001:db8::1]:22",
	} {
		if got := policy.RuleFor(target(t, text)); got.String() != want || !got.Matches(target(t, text)) {
			t.Errorf("RuleFor(%s) = %s, want %s", text, got, want)
		}
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[string]bool{
		"* a.test": true, "*:22 a.test": false, "a.test a.test:1-9": true, "a.test:1-8 a.test:1-9": false,
		"*.a.test *.a.test": true, "*.a.test *.b.a.test": true, "*.a.test a.test": false, "a.test *.a.test": false, "*.a.test ba.test": false,
		"10.0.0.0/8 10.1.0.0/16": true, "10.0.0.0/16 10.0.0.0/8": false, "127.0.0.0/8 localhost:1": true, "0.0.0.0/0 a.test": false,
	} {
		if both := rules(t, pair); both[0].Covers(both[1]) != want {
			t.Errorf("%s covers %s: want %v", both[0], both[1], want)
		}
	}
}

func TestSpansSharedHosting(t *testing.T) {
	for text, want := range map[string]bool{
		"*.github.io": true, "*.me.github.io": false, "github.io": false, "*.example.com": false, "*.internal": false,
		"*.amazonaws.com": true, "*.eu-west-1.amazonaws.com:443": true, "*.s3.*.amazonaws.com": true, "logs-*.s3.eu-west-1.amazonaws.com": true,
		"*.windows.net": true, "*.blob.core.windows.net": true, "app-*.vercel.app": true, "www.*.github.io": true,
		"ec2.*.amazonaws.com": false, "mine.s3.*.amazonaws.com": false, "*.mine.blob.core.windows.net": false, "api-*.example.com": false, "*": false,
	} {
		if rules(t, text)[0].SpansSharedHosting() != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestLocalhostPorts(t *testing.T) {
	both := rules(t, "127.0.0.1:80-90 example.com:80")
	if first, last, ok := both[0].LocalhostPorts(); first != 80 || last != 90 || !ok {
		t.Errorf("got %d-%d, %v", first, last, ok)
	}
	if _, _, ok := both[1].LocalhostPorts(); ok {
		t.Error("example.com is taken for localhost")
	}
}

func wantPrintable(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		t.Errorf("%q could act on a terminal", text)
	}
}

func FuzzParseRule(f *testing.F) {
	for _, table := range []map[string]string{ruleSpellings, badRules, wideRules} {
		for text := range table {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := policy.ParseAllowRule(text); err != nil {
			wantPrintable(t, err.Error())
		}
		rule, err := policy.ParseDenyRule(text)
		if err != nil {
			return
		}
		if again, err := policy.ParseDenyRule(rule.String()); err != nil || again != rule || !rule.Covers(again) || !rule.Overlaps(again) {
			t.Errorf("%q is written %q, which reads as %q, %v", text, rule, again, err)
		}
		if sample, err := policy.ParseTarget(strings.ReplaceAll(rule.String(), "*", "q"), 1); err == nil {
			verdict := policy.Compile(policy.Settings{Deny: []policy.Rule{rule}}).Check(sample)
			if verdict.Reason != policy.ReasonDenylist || !rule.Matches(sample) {
				t.Errorf("%q does not deny %s", rule, sample)
			}
		}
	})
}
