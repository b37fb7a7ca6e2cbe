package broker_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
)

const appURL = "https://github.com/acme/app.git"

func pushOf(ref string) string {
	line := fmt.Sprintf("%040d %040d %s\x00report-status", 0, 1, ref)
	return fmt.Sprintf("%04x%s0000", len(line)+4, line)
}

func commitOn(repository, branch string) string {
	return fmt.Sprintf(`{"query":"mutation($i:I!){createCommitOnBranch(input:$i){a}}",
		"variables":{"i":{"branch":{"repositoryNameWithOwner":%q,"branchName":%q}}}}`, repository, branch)
}

func TestActionPolicy(t *testing.T) {
	actions := everything(config.Allow)
	actions.ReviewOrMerge = config.Deny
	actions.Branches = []config.BranchRule{{Pattern: "main", Decision: config.Deny}, {Pattern: "refs/tags/*", Decision: config.Deny}}
	settings := withToken(actions)
	settings.Credentials = append(settings.Credentials, config.Credential{Env: "OTHER", Hosts: hosts("other.example"), From: config.SecretSource{Env: "HOST_TOKEN"}})
	var arrived atomic.Int64
	b := newBench(t, settings, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.UserAgent() != "egressbox" { // its own look-ups
			arrived.Add(1)
		}
	}))
	const repo, graphql = " https://api.github.com/repos/acme/app/", "POST https://api.github.com/graphql"
	for _, c := range []struct{ request, body, header, refusal string }{
		{"GET" + repo + "pulls/1/merge", "", "", ""},
		{"PUT" + repo + "pulls/1/merge", "", "", "actions.reviewOrMerge"},
		{"PUT" + repo + "PULLS/1/%6derge.json/", "", "", "actions.reviewOrMerge"},
		{"PUT https://api.github.com/repositories/5/pulls/1/merge-async", "", "", "actions.reviewOrMerge"},
		{"PUT https://forge.example/api/v3/repos/team/app/pulls/1/merge", "", "", "actions.reviewOrMerge"},
		{"PUT" + repo + "issues/../pulls/1/merge", "", "", "ambiguous"},
		{"GET" + repo + "pulls/1/merge", "", "X-HTTP-Method-Override: PUT", "overrides"},
		{"GET" + repo + "pulls/1/merge?a=1;%5Fmethod=PUT", "", "", "overrides"},
		{"get" + repo + "pulls", "", "", "capitals"},
		{"DELETE https://api.github.com/installation/token", "", "", "revokes"},

		{"PATCH" + repo + "git/refs/heads/topic", "{}", "", ""},
		{"POST" + repo + "git/refs/heads%2Fmain", "{}", "", "actions.branches main"},
		{"PATCH https://api.github.com/repos/acme/other/git/refs/heads/topic", "{}", "", "not a remote"},
		{"PATCH https://api.github.com/repositories/5/git/refs/heads/topic", "{}", "", "does not show"},
		{"POST" + repo + "git/refs", `{"ref":"refs/heads/topic"}`, "", ""},
		{"POST" + repo + "git/refs", `{"ref":"refs/heads/topic","ref":"refs/heads/main"}`, "", "repeats a key"},
		{"PUT" + repo + "contents/a", `{"branch":"topic"}`, "", ""},
		{"PUT" + repo + "contents/a", `{"branch":"refs/heads/main"}`, "", "actions.branches main"},
		{"PUT" + repo + "contents/a", `{"branch":"heads/main"}`, "", "does not show"},
		{"PUT" + repo + "contents/a", `{"Branch":"topic"}`, "", "does not show"},
		{"PUT" + repo + "contents/a", `{"branch":"topic","Branch":"main"}`, "", "does not show"},
		{"PUT" + repo + "contents/a?branch=main", `{"branch":"topic"}`, "", "not the URL"},
		{"POST" + repo + "contents/git-upload-pack", "{}", "Content-Type: application/x-git-upload-pack-request", "does not show"},
		{"POST" + repo + "merges", `{"base":"main"}`, "", "actions.branches main"},
		{"POST" + repo + "branches/a/b/rename", `{"new_name":"c"}`, "", ""},
		{"POST" + repo + "branches/a/b/rename", `{"new_name":"main"}`, "", "actions.branches main"},
		{"POST" + repo + "releases", `{"tag_name":"v1"}`, "", "refs/tags/v1"},
		{"POST" + repo + "releases", `{"draft":false}`, "", "does not show"},
		{"PATCH" + repo + "releases/1", `{"draft":false}`, "", "name the tag in tag_name"},
		{"PATCH" + repo + "releases/1", `{"Tag_Name":"v1"}`, "", "does not show"},
		{"PATCH" + repo + "releases/1", `{"tag_name":null}`, "", "does not show"},
		{"PUT" + repo + "pulls/1/update-branch", "{}", "", "does not show"},
		{"POST" + repo + "deployments", `{"ref":"topic"}`, "", ""},
		{"POST" + repo + "deployments", `{"ref":"main"}`, "", "actions.branches main; set auto_merge to false"},
		{"POST" + repo + "deployments.json/", `{"ref":"refs/heads/main","auto_merge":true}`, "", "actions.branches main"},
		{"POST" + repo + "deployments", `{"ref":"main","auto_merge":false}`, "", ""},
		{"POST" + repo + "deployments", `{"ref":"main","auto_merge":"false"}`, "", "actions.branches main"},
		{"POST" + repo + "deployments", `{"ref":"main","auto_merge":null}`, "", "actions.branches main"},
		{"POST" + repo + "deployments", `{"ref":"main","auto_merge":false,"Auto_Merge":true}`, "", "actions.branches main"},
		{"POST" + repo + "deployments?auto_merge=true", `{"ref":"main","auto_merge":false}`, "", "not the URL"},
		{"POST" + repo + "deployments", `{"ref":"heads/main"}`, "", "does not show"},
		{"POST" + repo + "deployments", `{"ref":"refs/tags/v1"}`, "", "refs/tags/v1"},
		{"POST https://api.github.com/repos/acme/other/deployments", `{"ref":"topic"}`, "", "not a remote"},
		{"POST https://api.github.com/repos/acme/other/deployments", `{"ref":"` + strings.Repeat("5e", 20) + `"}`, "", ""},
		{"POST" + repo + "deployments/1/statuses", "", "", ""},
		{"POST https://api.github.com/agents/repos/acme/app/tasks", `{"base_ref":"main"}`, "", ""},
		{"POST https://api.github.com/agents/repos/acme/app/tasks", `{"base_ref":"topic","head_ref":"main"}`, "", "actions.branches main"},
		{"POST https://api.github.com/user/codespaces/a/exports", "", "", "does not show"},

		{graphql, `{"query":"{mergePullRequest: viewer{login}}"}`, "", ""},
		{graphql, `{"query":"mutation{addComment{a}}"}`, "", ""},
		{graphql, `{"query":"mutation{addComment: mergePullRequest{a}}"}`, "", "actions.reviewOrMerge"},
		{graphql, `{"query":"query A{a} mutation B{...F} fragment F on M{...F ...{mergePullRequest{a}}}","operationName":"A"}`, "", "actions.reviewOrMerge"},
		{graphql, `{"query":"mutation{updateRef{a}}"}`, "", "does not show"},
		{graphql, `{"query":"mutation{rerequestReviews{a}}"}`, "", "actions.reviewOrMerge"},
		{graphql, `{"query":"mutation{createDeployment(input:{}){a}}"}`, "", "set autoMerge to false"},
		{graphql, `{"query":"mutation{createDeployment(input:{autoMerge:false}){a}}"}`, "", ""},
		{graphql, `{"query":"mutation($m:B=false){createDeployment(input:{autoMerge:$m}){a}}","variables":{"m":true}}`, "", "set autoMerge"},
		{graphql, `{"query":"mutation($i:I){createDeployment(input:$i){a}}","variables":{"i":{"autoMerge":false}}}`, "", ""},
		{graphql, commitOn("Acme/App", "topic"), "", ""},
		{graphql, commitOn("acme/app", "main"), "", "actions.branches main"},
		{graphql, commitOn("acme/other", "topic"), "", "not a remote"},
		{graphql, `{"query":"{a}","_json":[{"query":"mutation{mergePullRequest{a}}"}]}`, "", "not GraphQL's"},
		{graphql, fmt.Sprintf(`{"query":%q}`, `query A{a(x:["""a"""" #"])} mutation B{mergePullRequest{a}} query C{a(x:[`+"\n])}"), "", "block string"},
		{graphql, fmt.Sprintf(`{"query":%q,"variables":null}`, `{a(x:"""a "b" c""", y:"")}`), "", ""},
		{graphql, `[{"query":"{a}"}]`, "", "one JSON object"},
		{graphql, `{"query":"mutation{"}`, "", "not GraphQL"},
		{graphql, `{"query":"{a}"}`, "Content-Encoding: gzip", "compressed"},
		{graphql, `{"query":"{a}"}` + strings.Repeat(" ", 8<<20), "", "larger than 8 MiB"},
		{"GET https://api.github.com/graphql?query=mutation{a}", "", "", "not the URL"},

		{"POST " + appURL + "/git-receive-pack", pushOf("refs/heads/topic"), "", ""},
		{"POST " + appURL + "/git-receive-pack/", pushOf("refs/heads/MAIN"), "", "actions.branches main"},
		{"POST " + appURL + "/git-receive-pack", pushOf("refs/heads/topic"), "Content-Encoding: gzip", "compressed"},
		{"POST " + appURL + "/git-receive-pack", "junk", "", "bad length"},
		{"POST " + appURL + "/git-receive-pack?a", pushOf("refs/heads/topic"), "", "looks like a push"},
		{"POST https://forge.example/team/app/git-receive-pack", pushOf("refs/heads/topic"), "", ""},
		{"POST https://other.example/team/app/git-receive-pack", pushOf("refs/heads/topic"), "", "not a remote"},
		{"POST https://other.example/a/info/lfs/objects/batch", `{"operation":"download"}`, "", ""},
		{"POST https://other.example/a/info/lfs/objects/batch", `{"operation":"download","Operation":"upload"}`, "", "not a remote"},
		{"POST https://other.example/v1/messages", "{}", "", ""},
	} {
		before := arrived.Load()
		_, body := b.send(c.request, c.body, slices.DeleteFunc([]string{c.header}, func(h string) bool { return h == "" })...)
		_, events := b.take()
		forwarded := arrived.Load() > before
		if forwarded != (c.refusal == "") || !strings.Contains(body, c.refusal) || forwarded != (len(events) == 0) {
			t.Errorf("%s %.80s: forwarded = %v, reply %q, events %+v; want refusal %q", c.request, c.body, forwarded, body, events, c.refusal)
		}
	}
}

func TestReadsNeedNoVerdictAndTheirLookAlikesDo(t *testing.T) {
	b := newBench(t, withToken(everything(config.Deny)), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	const lfs, forge = "Content-Type: application/vnd.git-lfs+json; charset=utf-8", " https://forge.example/team/app"
	for _, c := range []struct {
		request, body, header string
		isRead                bool
	}{
		{"POST " + appURL + "/git-upload-pack", "0000", "Content-Type: application/x-git-upload-pack-request", true},
		{"POST " + appURL + "/git-upload-archive", "0000", "Content-Type: application/x-git-upload-archive-request", true},
		{"POST https://api.github.com/repos/acme/app/releases/generate-notes", "{}", "Accept: */*", true},
		{"POST https://lfs.github.com/acme/app/objects/batch", `{"operation":"download"}`, lfs, true},
		{"POST https://lfs.github.com/acme/app/objects/batch", `{"operation":"upload"}`, lfs, false},
		{"POST " + appURL + "/info/lfs/locks/verify", `{"ref":{"name":"refs/heads/main"}}`, lfs, true},
		{"POST" + forge + "/_new/main/info/lfs/locks/verify", "content=x", "Content-Type: application/x-www-form-urlencoded", false},
		{"POST" + forge + "/_new/main/info/lfs/locks/verify", `{"content":"x"}`, lfs, false},
		{"GET" + forge + "/cable", "", "Accept: */*", true},
		{"GET" + forge + "/cable", "", "Upgrade: websocket", false},
		{"GET https://other.example/cable", "", "Upgrade: websocket", true},
	} {
		if response, body := b.send(c.request, c.body, c.header); (response.StatusCode == http.StatusOK) != c.isRead {
			t.Errorf("%+v: %s %s", c, response.Status, body)
		}
	}
}

func TestPushToADoubtedRemoteAsks(t *testing.T) {
	actions := everything(config.Allow)
	actions.Repositories = []string{"upstream/private"}
	b := newBench(t, withToken(actions), http.NotFoundHandler(), func(options *broker.Options) { options.DoubtRemotes = true })
	for repository, want := range map[string]int{"acme/app": 1, "upstream/private": 0} {
		b.send("POST https://github.com/"+repository+"/git-receive-pack", pushOf("refs/heads/topic"))
		if questions, refusals := b.take(); len(questions) != want || len(refusals) != want {
			t.Errorf("%s: asked %+v, refused %+v", repository, questions, refusals)
		}
	}
}

func TestOnlyWhatWasJudgedIsForwarded(t *testing.T) {
	b := newBench(t, withToken(everything(config.Deny)), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s|%s", r.Header.Get("Content-Type"), must(io.ReadAll(r.Body)))
	}))
	if _, seen := b.send("POST "+appURL+"/git-receive-pack", "0000"+pushOf("refs/heads/main")); seen != "|0000" {
		t.Errorf("behind a probe, the server saw %q", seen)
	}
	_, seen := b.send("POST https://api.github.com/graphql", `{"query":"{a}","operationName":"&query=mutation{c}&"}`, "Content-Type: application/x-www-form-urlencoded")
	if !strings.HasPrefix(seen, "application/json") {
		t.Errorf("the server could read a form: %q", seen)
	}
}

func TestRequestRules(t *testing.T) {
	settings := &config.Settings{Network: config.Network{Requests: []config.RequestRule{
		{Host: hosts("api.example")[0], Methods: []string{"GET"}, Decision: config.Allow},
		{Host: hosts("api.example")[0], Path: "/orders/*", Decision: config.Ask},
	}}}
	b := newBench(t, settings, http.NotFoundHandler())
	for _, c := range []struct {
		request   string
		approving bool
		status    int
	}{
		{"GET https://api.example/a", false, 404},
		{"POST https://api.example/a", true, 403},
		{"GET https://api.example/a/%2e%2e/orders/1", true, 403},
		{"POST https://api.example/orders/1?key=private", false, 403},
		{"POST https://api.example/orders/1?key=private", true, 404},
	} {
		b.approve(c.approving)
		response, _ := b.send(c.request, "")
		questions, events := b.take()
		if shown := fmt.Sprint(questions, events); response.StatusCode != c.status || strings.Contains(shown, "private") {
			t.Errorf("%s: status %d, want %d; %s", c.request, response.StatusCode, c.status, shown)
		}
	}
}
