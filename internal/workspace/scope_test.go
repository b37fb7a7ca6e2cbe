package workspace

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestOnlyARuleWithNoEffectIsFutile(t *testing.T) {
	parse := func(text string) policy.Rule {
		rule, err := policy.ParseAllowRule(text)
		if err != nil {
			t.Fatal(err)
		}
		return rule
	}
	settings := policy.Settings{
		Deny:     []policy.Rule{parse("bad.a.test"), parse("part.a.test:22")},
		Ceilings: []policy.Ceiling{{Rules: []policy.Rule{parse("*.a.test"), parse("b.test:443")}}},
	}
	for rule, want := range map[string]string{
		"good.a.test": "", "part.a.test": "", "b.test": "",
		"bad.a.test:80": "the deny rule bad.a.test", "b.test:22": "strictAllowlist", "c.test": "strictAllowlist",
	} {
		if got := strings.Join(WhyFutile(parse(rule), settings), "\n"); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
}
