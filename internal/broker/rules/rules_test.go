package rules

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// requestRules reads "DECISION METHOD PATH" rules. A ! marks one that only tightens, and - stands for all.
func requestRules(target policy.Target, text string) (rules []config.RequestRule) {
	for line := range strings.SplitSeq(text, ", ") {
		fields := strings.Fields(line)
		decision, tightens := strings.CutSuffix(fields[0], "!")
		rules = append(rules, config.RequestRule{
			Host: policy.RuleFor(target), Decision: config.Choice(decision), TightenOnly: tightens,
			Methods: strings.Fields(strings.Trim(fields[1], "-")), Path: strings.Trim(fields[2], "-"),
		})
	}
	return rules
}

func TestRequests(t *testing.T) {
	target, _ := policy.ParseTarget("api.example", 443)
	for text, requests := range map[string]map[string]config.Choice{
		"deny - /admin/**": {
			"GET /": "allow", "GET /admin": "deny", "GET /Admin/a/": "deny", "GET /%61dmin%2Fa": "deny", "GET /administer": "allow",
		},
		"allow GET -":                           {"GET /a": "allow", "HEAD /a": "allow", "POST /a": "deny"},
		"deny - -, allow GET /a/*, ask - /b":    {"GET /a/b": "allow", "GET /a/b/c": "deny", "GET /a/b%2Fc": "deny", "PUT /b": "ask", "GET /A/b": "deny"},
		"deny - /a/**, allow - /a/health":       {"GET /a/health": "allow", "GET /a/b": "deny", "GET /b": "allow"},
		"deny DELETE -, allow - /a/**":          {"GET /a/b": "allow", "DELETE /a/b": "deny"},
		"allow - /a, ask - /a":                  {"GET /a": "ask"},
		"deny! - /a/**, allow - /a/b":           {"GET /a/b": "deny", "GET /c": "deny"},
		"deny - -, ask! - /a":                   {"GET /a": "deny"},
		"allow - /a, ask! - -":                  {"GET /a": "ask", "GET /b": "deny"},
		"deny - /**/x/*.zip, allow - /a/x/b*p":  {"GET /a/x/b.zip": "deny", "GET /a/x/bp": "allow"},
		"deny - /a/**, allow - /a/*, ask - /a/": {"GET /a/b": "allow", "GET /a/b/c": "deny", "GET /a": "ask"},
	} {
		rules := requestRules(target, text)
		for range 2 {
			slices.Reverse(rules)
			for request, want := range requests {
				method, sent, _ := strings.Cut(request, " ")
				parsed, err := ParsePath(sent)
				if got := CompileRequests(rules).Judge(target, method, parsed); err != nil || got.Choice != want {
					t.Errorf("%s under %q: got %+v, %v; want %s", request, text, got, err, want)
				}
			}
		}
	}
}

func TestJudgePush(t *testing.T) {
	actions := &config.Actions{Push: config.Ask, Branches: []config.BranchRule{
		{Pattern: "*", Decision: config.Deny},
		{Pattern: "agent/*", Decision: config.Allow},
		{Pattern: "refs/heads/agent/main", Decision: config.Deny},
		{Pattern: "*/release", Decision: config.Ask, TightenOnly: true},
	}}
	for ref, want := range map[string]config.Choice{
		"refs/heads/main": "deny", "refs/heads/agent/a/b": "allow", "refs/heads/agent/Main": "deny", "refs/tags/agent/a": "ask",
		"refs/heads/agent/release": "ask", "refs/heads/a/release": "deny", "": "ask",
	} {
		if got := JudgePush(actions, ref); got.Choice != want {
			t.Errorf("%q: got %+v, want %s", ref, got, want)
		}
	}
	actions.PushFloor = config.Deny
	if got := JudgePush(actions, "refs/heads/agent/a"); got.Choice != config.Deny {
		t.Errorf("a branch rule outweighed the floor: %+v", got)
	}
}

func TestAmbiguousPaths(t *testing.T) {
	for _, sent := range []string{
		"*", "//", "//a", "/a//b", "/a/./b", "/a/..", "/a/%2e%2E/b", "/a/..%2Fb", "/a/..%20/b", "/a;b", "/a%5Cb", "/a%00", "/%252e", "/%c0%af", "/%zz",
		"/" + strings.Repeat("a", maxPathLength),
	} {
		if _, err := ParsePath(sent); err == nil {
			t.Errorf("%.40q was accepted", sent)
		}
	}
}

func FuzzParsePath(f *testing.F) {
	for _, seed := range []string{"/", "/a/b/", "/@scope%2fname", "/a/%2e%2e", "/100%25", "/compare/a...b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		parsed, err := ParsePath(sent)
		if joined := "/" + strings.Join(parsed.Segments, "/"); err == nil && (path.Clean(joined) != joined || joined != "/"+strings.Join(parsed.whole, "/")) {
			t.Errorf("%q gave %+v", sent, parsed)
		}
	})
}
