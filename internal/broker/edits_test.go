package broker_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

func withRequests(rules ...config.RequestRule) *config.Settings {
	return &config.Settings{Network: config.Network{Requests: rules}}
}

func requestRule(host, path string, choice config.Choice) config.RequestRule {
	return config.RequestRule{Host: hosts(host)[0], Path: path, Decision: choice}
}

func TestEveryDecisionOnActionsIsFollowed(t *testing.T) {
	const repository = "https://api.github.com/repos/acme/app/"
	b := newBench(t, withToken(everything(config.Allow)), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for request, tighten := range map[string]func(*config.Actions){
		"DELETE " + repository + "git/refs/heads/a": func(a *config.Actions) { a.Push = config.Deny },
		"DELETE " + repository + "git/refs/heads/b": func(a *config.Actions) { a.Branches = []config.BranchRule{{Pattern: "b", Decision: config.Deny}} },
		"POST " + repository + "pulls":              func(a *config.Actions) { a.OpenPullRequest = config.Deny },
		"PUT " + repository + "pulls/1/merge":       func(a *config.Actions) { a.ReviewOrMerge = config.Deny },
		"POST " + repository + "issues":             func(a *config.Actions) { a.Tracker = config.Ask },
		"POST https://api.github.com/gists":         func(a *config.Actions) { a.OtherWrite = config.Deny },
	} {
		stricter := everything(config.Allow)
		tighten(stricter)
		for actions, want := range map[*config.Actions]int{stricter: http.StatusForbidden, nil: http.StatusForbidden, everything(config.Allow): http.StatusOK} {
			b.Apply(withToken(actions))
			if response, body := b.send(request, "{}"); response.StatusCode != want {
				t.Errorf("%s under %+v: status %d: %s", request, actions, response.StatusCode, body)
			}
		}
	}
}

func TestEditCutsOnlyTheRequestsThatItTightens(t *testing.T) {
	denying := everything(config.Allow)
	denying.Tracker = config.Deny
	byRule := withToken(everything(config.Allow))
	byRule.Network.Requests = []config.RequestRule{requestRule("api.github.com", "/**/issues", config.Ask)}
	for _, edited := range []*config.Settings{withToken(denying), byRule} {
		finish := make(chan struct{})
		b := newBench(t, withToken(everything(config.Allow)), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-finish
			fmt.Fprint(w, "the end")
		}))
		begin := func(kind string) io.ReadCloser {
			return must(b.roundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://api.github.com/repos/acme/app/"+kind, nil)))).Body
		}
		issue, pull := begin("issues"), begin("pulls")
		b.Apply(edited)
		b.Apply(edited)
		if _, err := io.ReadAll(issue); err == nil {
			t.Error("the request ended cleanly")
		}
		close(finish)
		if got := string(must(io.ReadAll(pull))); got != "the end" {
			t.Errorf("the other request got %q", got)
		}
		if _, events := b.take(); len(events) != 1 || !strings.Contains(events[0].Detail, "was cut after") {
			t.Errorf("events: %+v", events)
		}
	}
}

func TestBodyThatComesAfterAnEditIsJudgedByIt(t *testing.T) {
	b := newBench(t, withToken(everything(config.Allow)), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was forwarded") }))
	body, send := io.Pipe()
	go func() {
		fmt.Fprint(send, `{"query": `)
		b.Apply(withToken(everything(config.Deny)))
		fmt.Fprint(send, `"mutation{createIssue(input:{}){a}}"}`)
		send.Close()
	}()
	response := must(b.roundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://api.github.com/graphql", body))))
	if text := string(must(io.ReadAll(response.Body))); !strings.Contains(text, "denied by actions.tracker") {
		t.Errorf("got %s", text)
	}
}

func TestGapBlocksWhatCannotBeJudged(t *testing.T) {
	intercepting := newBench(t, withRequests(requestRule("api.a.test:443", "", config.Allow)), http.NotFoundHandler()).Broker
	judging := newBench(t, &config.Settings{Actions: everything(config.Deny)}, http.NotFoundHandler()).Broker
	for _, c := range []struct {
		broker           *broker.Broker
		edited           *config.Settings
		blocked, warning string
	}{
		{nil, withRequests(), "", ""},
		{nil, withRequests(requestRule("b.test", "", config.Allow)), "", ""},
		{nil, withRequests(requestRule("b.test", "/v1", config.Allow)), "b.test:443", "names b.test"},
		{intercepting, withRequests(requestRule("api.a.test:443", "", config.Deny)), "", ""},
		{intercepting, withRequests(requestRule("api.a.test", "", config.Deny)), "api.a.test:80", "names api.a.test"},
		{intercepting, withRequests(requestRule("*.a.test:443", "/x", config.Ask)), "www.a.test:443", "names *.a.test:443"},
		{nil, &config.Settings{Actions: everything(config.Ask)}, "api.github.com:443 forge.test:22", "started without actions"},
		{judging, &config.Settings{Actions: everything(config.Ask)}, "", ""},
		{judging, &config.Settings{}, "", "the removal of actions waits"},
	} {
		gap := broker.FindGap(c.broker, c.edited, func() []string { return []string{"git@forge.test:a/b.git"} })
		var blocked []string
		for _, text := range strings.Fields("api.a.test:443 api.a.test:80 www.a.test:443 b.test:443 api.github.com:443 forge.test:22") {
			if _, ok := gap.Blocks(must(policy.ParseTarget(text, 0))); ok {
				blocked = append(blocked, text)
			}
		}
		warnings := strings.Join(gap.Warnings, "\n")
		if strings.Join(blocked, " ") != c.blocked || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%+v: blocks %q, and warns %q", c.edited.Network.Requests, blocked, warnings)
		}
	}
	judging.Apply(&config.Settings{})
	if handling, _ := judging.Handling(must(policy.ParseTarget("github.com:22", 0))); handling != proxy.Refuse {
		t.Errorf("SSH is handled as %v once actions are removed", handling)
	}
}

func TestAFaultInActionsLeavesNoForgeOutOfTheGap(t *testing.T) {
	const remote = "https://forge.test/a/b.git"
	for name, c := range map[string]struct{ listed, remotes []string }{
		"a bad entry":      {[]string{"owner/name/more", "listed.test/a"}, []string{remote}},
		"too many remotes": {[]string{"listed.test/a"}, slices.Repeat([]string{remote}, 257)},
	} {
		gap := broker.FindGap(nil, &config.Settings{Actions: &config.Actions{Repositories: c.listed}}, func() []string { return c.remotes })
		for target, want := range map[string]bool{"forge.test:443": true, "listed.test:443": true, "other.test:443": false} {
			if _, got := gap.Blocks(must(policy.ParseTarget(target, 0))); got != want {
				t.Errorf("%s: %s is blocked: %t, want %t", name, target, got, want)
			}
		}
	}
}
