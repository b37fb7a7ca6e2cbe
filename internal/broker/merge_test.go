package broker_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit/forgetest"
)

func TestMergeIsJudgedByItsBase(t *testing.T) {
	actions := everything(config.Allow)
	actions.Push = config.Deny
	actions.Branches = []config.BranchRule{{Pattern: "main", Decision: config.Deny}}
	var merged atomic.Bool
	b := newBench(t, withToken(actions), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch sent := r.URL.Path + string(must(io.ReadAll(r.Body))); {
		case r.Method == http.MethodPut || strings.Contains(sent, "mutation"):
			merged.Store(true)
		case r.Header.Get("Authorization") != "Bearer "+forgetest.Token:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(sent, "/repos/acme/app/pulls/1"), sent == "/api/v3/repos/team/app/pulls/1":
			fmt.Fprint(w, `{"base": {"ref": "main"}}`)
		case strings.HasSuffix(sent, "/pulls/2"):
			fmt.Fprint(w, `{"base": {"ref": "topic"}}`)
		case strings.Contains(sent, `"PR_1"`):
			fmt.Fprint(w, `{"data": {"node": {"baseRefName": "main"}}}`)
		case strings.Contains(sent, `"PR_2"`):
			fmt.Fprint(w, `{"data": {"node": {"baseRefName": "topic"}}}`)
		case strings.Contains(sent, `"PR_3"`):
			fmt.Fprint(w, `{"data": {"node": null}}`)
		default:
			http.NotFound(w, r)
		}
	}))
	const pulls, graphql = "PUT https://api.github.com/repos/acme/app/pulls/", "POST https://api.github.com/graphql"
	mutation := func(fields string) string { return fmt.Sprintf(`{"query":%q}`, "mutation{"+fields+"}") }
	on := func(name, id string) string { return name + `(input:{pullRequestId:"` + id + `"}){a} ` }
	for _, c := range []struct{ request, body, refusal string }{
		{pulls + "1/merge", "", "actions.branches main"},
		{pulls + "2/merge", "", ""},
		{pulls + "3/merge", "", "status 404"},
		{pulls + "2/merge-async", "", "does not show"},
		{"PUT https://api.github.com/repositories/5/pulls/2/merge", "", ""},
		{"PUT https://github.com/api/v3/repos/team/app/pulls/1/merge", "", "actions.branches main"},
		{graphql, mutation(on("mergePullRequest", "PR_2")), ""},
		{graphql, mutation(on("mergePullRequest", "PR_2") + on("b: mergePullRequest", "PR_1")), "actions.branches main"},
		{graphql, mutation(on("enablePullRequestAutoMerge", "PR_1")), "actions.branches main"},
		{graphql, mutation(on("enqueuePullRequest", "PR_1")), "actions.branches main"},
		{graphql, mutation(on("mergePullRequest", "PR_3")), "named none"},
		{graphql, mutation("mergePullRequest(input:$unset){a}"), "does not show"},
		{graphql, mutation(on("updatePullRequest", "PR_2") + on("mergePullRequest", "PR_2")), "send the two apart"},
		{graphql, mutation(on("updatePullRequest", "PR_1")), ""},
	} {
		_, reply := b.send(c.request, c.body, "Authorization: Bearer "+b.placeholder())
		if forwarded := merged.Swap(false); forwarded != (c.refusal == "") || !strings.Contains(reply, c.refusal) {
			t.Errorf("%s %s: forwarded = %v, reply %q; want refusal %q", c.request, c.body, forwarded, reply, c.refusal)
		}
	}
}

func TestBranchRuleNeverFreesAMerge(t *testing.T) {
	forge := forgetest.New(t)
	b := newBench(t, withToken(&config.Actions{Branches: []config.BranchRule{{Pattern: "main", Decision: config.Allow}}}), forge)
	_, reply := b.send("PUT https://api.github.com/repos/acme/app/pulls/1/merge", "", "Authorization: Bearer "+b.placeholder())
	if !strings.Contains(reply, "was declined") || len(forge.Writes()) > 0 {
		t.Errorf("reply %q, writes %q", reply, forge.Writes())
	}
}
