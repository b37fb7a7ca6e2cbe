package rules

import (
	"net/url"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

const anySegments = "**"

// Requests holds the rules of network.requests.
type Requests []requestRule

type requestRule struct {
	config.RequestRule
	segments []string
	// impliesDeny marks an allow that is no exception to any other rule. It can only
	// mean that what is not listed is denied.
	impliesDeny bool
}

// CompileRequests prepares the rules for use.
func CompileRequests(written []config.RequestRule) Requests {
	all := make(Requests, len(written))
	for i, rule := range written {
		all[i] = requestRule{RequestRule: rule, segments: splitPattern(rule.Path)}
	}
	for i, rule := range all {
		all[i].impliesDeny = rule.Decision == config.Allow && !slices.ContainsFunc(all, func(wide requestRule) bool {
			return wide.Decision != config.Allow && !wide.TightenOnly && wide.covers(rule)
		})
	}
	return all
}

func splitPattern(pattern string) []string {
	if pattern == "" {
		return []string{anySegments}
	}
	// A path copied from a URL is still encoded.
	if decoded, err := url.PathUnescape(pattern); err == nil {
		pattern = decoded
	}
	return strings.FieldsFunc(pattern, func(c rune) bool { return c == '/' })
}

// Names reports whether any rule is about target.
func (r Requests) Names(target policy.Target) bool {
	return slices.ContainsFunc(r, func(rule requestRule) bool { return rule.Host.Matches(target) })
}

// Judge returns the strictest ruling over the ways in which a server might read
// the path: with or without regard to case, and with %2F as a separator or not.
func (r Requests) Judge(target policy.Target, method string, path Path) Ruling {
	fallback := Ruling{Choice: config.Allow}
	var candidates Requests
	for _, rule := range r {
		if !rule.Host.Matches(target) {
			continue
		}
		if rule.impliesDeny {
			fallback = Ruling{Choice: config.Deny, Rule: "network.requests", Source: rule.Source}
		}
		if rule.hasMethod(method) {
			candidates = append(candidates, rule)
		}
	}
	var ruling Ruling
	for _, segments := range [][]string{path.Segments, path.whole} {
		for _, match := range []func(string, string) bool{matchText, matchFolded} {
			matching := slices.DeleteFunc(slices.Clone(candidates), func(rule requestRule) bool {
				return !wildcard(rule.segments, segments, anySegments, match)
			})
			ruling = ruling.Stricter(decide(matching, fallback))
		}
	}
	return ruling
}

func (r requestRule) hasMethod(method string) bool {
	return len(r.Methods) == 0 || slices.Contains(r.Methods, method) || method == "HEAD" && slices.Contains(r.Methods, "GET")
}

func (r requestRule) tightensOnly() bool { return r.TightenOnly }

func (r requestRule) ruling() Ruling {
	text := strings.TrimSpace(strings.Join(r.Methods, ",") + " " + r.Host.String() + r.Path)
	return Ruling{Choice: r.Decision, Rule: text, Source: r.Source}
}

func (r requestRule) covers(other requestRule) bool {
	coversMethods := len(r.Methods) == 0 ||
		len(other.Methods) > 0 && !slices.ContainsFunc(other.Methods, func(method string) bool { return !r.hasMethod(method) })
	return coversMethods && r.Host.Covers(other.Host) &&
		wildcard(r.segments, other.segments, anySegments, func(pattern, segment string) bool {
			return segment != anySegments && matchText(pattern, segment)
		})
}
