package policy_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

// A plainRule is matched as text, with none of the package's code.
type plainRule struct {
	pattern     string
	first, last int
}

var compiled = map[string]*regexp.Regexp{}

func (r plainRule) matches(host string, port int) bool {
	if port < r.first || port > r.last {
		return false
	}
	if prefix, err := netip.ParsePrefix(r.pattern); err == nil {
		addr, _ := netip.ParseAddr(host)
		return prefix.Contains(addr)
	}
	if compiled[r.pattern] == nil {
		name, isWildcard := strings.CutPrefix(r.pattern, "*.")
		expression := strings.NewReplacer(".", `\.`, "*", "[^.]*").Replace(name)
		if isWildcard {
			expression = `.+\.` + expression
		}
		compiled[r.pattern] = regexp.MustCompile("^" + expression + "$")
	}
	return r.pattern == "*" || compiled[r.pattern].MatchString(host)
}

type plainPolicy struct {
	mode        policy.Mode
	allow, deny []plainRule
	ceilings    [][]plainRule
}

func (p plainPolicy) decide(host string, port int) policy.Decision {
	holds := func(list []plainRule) bool {
		return slices.ContainsFunc(list, func(r plainRule) bool { return r.matches(host, port) })
	}
	switch {
	case holds(p.deny), slices.ContainsFunc(p.ceilings, func(list []plainRule) bool { return !holds(list) }):
		return policy.Blocked
	case holds(p.allow), p.mode == policy.Open:
		return policy.Allowed
	default:
		return policy.Deferred
	}
}

func TestCheckAgreesWithAPlainReference(t *testing.T) {
	patterns := strings.Fields("* a.test b.a.test *.a.test *.b.a.test *.test ba.test c.*.a.test b*.a.test b*b.a.test *.*b.a.test 203.0.113.0/24 203.0.113.0/29 203.0.113.7 2001:db8::/32 2001:db8::1")
	hosts := strings.Fields("a.test b.a.test c.b.a.test bb.a.test d.c.bb.a.test ba.test test other.example 203.0.113.7 203.0.113.9 198.51.100.1 2001:db8::1 2001:db8::2")
	// Rules start and end on these ports, and port 100 stands for the gap between them.
	edges := []int{1, 2, 3, 4, 5, 6, 65534, 65535}
	random := rand.New(rand.NewPCG(1, 2))
	generate := func(most int) (plain []plainRule, parsed []policy.Rule) {
		for range random.IntN(most) {
			a, b := edges[random.IntN(len(edges))], edges[random.IntN(len(edges))]
			rule := plainRule{patterns[random.IntN(len(patterns))], min(a, b), max(a, b)}
			if random.IntN(5) == 0 {
				rule.first, rule.last = 1, 65535
			}
			text := rule.pattern
			if strings.Contains(text, ":") {
				text = "[" + text + "]"
			}
			plain, parsed = append(plain, rule), append(parsed, rules(t, fmt.Sprintf("%s:%d-%d", text, rule.first, rule.last))...)
		}
		return plain, parsed
	}
	for range 1500 {
		reference := plainPolicy{mode: []policy.Mode{policy.Filtered, policy.Filtered, policy.Open}[random.IntN(3)]}
		settings := policy.Settings{Mode: reference.mode}
		reference.allow, settings.Allow = generate(12)
		reference.deny, settings.Deny = generate(8)
		for range random.IntN(3) {
			plain, parsed := generate(20)
			reference.ceilings, settings.Ceilings = append(reference.ceilings, plain), append(settings.Ceilings, policy.Ceiling{Rules: parsed})
		}
		decider := policy.Compile(settings)
		for _, host := range hosts {
			compare := func(port int, want policy.Decision) {
				to := policy.Target{Host: target(t, host).Host, Port: uint16(port)}
				got := decider.Check(to)
				if got.Decision != want || got.Rule != "" && !rules(t, got.Rule)[0].Matches(to) {
					t.Fatalf("%+v\n%s: got %+v, want %s", reference, to, got, want)
				}
			}
			best := policy.Blocked
			for _, port := range append(edges, 100) {
				want := reference.decide(host, port)
				compare(port, want)
				if want == policy.Allowed || best == policy.Blocked {
					best = want
				}
			}
			compare(0, best)
		}
	}
}

// The hosts are enough to tell each pair of these patterns apart.
func TestStarsAgreeWithAPlainReference(t *testing.T) {
	var patterns, hosts []string
	for _, label := range strings.Fields("a ab aba * a* *a a*a ab* *ba a*b") {
		patterns = append(patterns, label+".d.test", "a."+label+".d.test", "*."+label+".d.test", "*.a."+label+".d.test", label+".a.d.test")
	}
	labels := strings.Fields("a q aa ab aq qa aba abq qba aqa aqb abqa aqba abqb")
	for _, label := range labels {
		hosts = append(hosts, label+".d.test", "a."+label+".d.test", "q."+label+".d.test", "q.a."+label+".d.test", "q.q."+label+".d.test", label+".a.d.test")
	}
	matches := func(pattern, host string) bool { return plainRule{pattern, 1, 1}.matches(host, 1) }
	for _, one := range patterns {
		for _, other := range patterns {
			both := rules(t, one+" "+other)
			decider := policy.Compile(policy.Settings{Allow: both})
			covers, overlaps := true, false
			for _, host := range hosts {
				first, second := matches(one, host), matches(other, host)
				covers, overlaps = covers && (first || !second), overlaps || first && second
				if to := target(t, host+":1"); both[0].Matches(to) != first || decider.Check(to).Allows() != (first || second) {
					t.Fatalf("%s and %s on %s: want %t and %t", one, other, host, first, second)
				}
			}
			if both[0].Covers(both[1]) != covers || both[0].Overlaps(both[1]) != overlaps {
				t.Errorf("%s and %s: want covers %t and overlaps %t", one, other, covers, overlaps)
			}
		}
	}
}
