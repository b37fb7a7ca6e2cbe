//go:build linux

package forge_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/forgetest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const mergeByGh = "gh pr merge 1 -R acme/app --merge"

func curlAPI(method, path string) string {
	return `curl -sS --fail-with-body -H "Authorization: Bearer $GH_TOKEN" -X ` + method + " https://api.github.com/repos/acme/app/" + path
}

func TestGhAndCurlMeetTheSameVerdicts(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		testneed.Program(t, "gh", "gh")
		b := newBench(t, u)
		var commands, actions []string
		for _, call := range []struct{ action, gh, curl string }{
			{"openPullRequest", "gh pr create -R acme/app --head topic --base main --title T --body B", curlAPI("POST", "pulls")},
			{"reviewOrMerge", mergeByGh, curlAPI("PUT", "pulls/1/merge")},
			{"reviewOrMerge", "gh pr review 1 -R acme/app --approve", curlAPI("POST", "pulls/1/reviews")},
			{"tracker", "gh issue comment 1 -R acme/app --body B", curlAPI("POST", "issues/1/comments")},
			{"push", "gh api -X DELETE repos/acme/app/git/refs/heads/topic", curlAPI("DELETE", "git/refs/heads/topic")},
			{"otherWrite", "gh api -X POST repos/acme/app/hooks", curlAPI("POST", "hooks")},
		} {
			commands, actions = append(commands, call.gh, call.curl), append(actions, call.action, call.action)
		}
		wantAsked := func(asked []string) {
			t.Helper()
			for i := range asked {
				asked[i] = strings.Fields(asked[i])[0]
			}
			wantLines(t, "asked", asked, actions...)
		}
		b.configure(r, fromVariable, "")

		result, asked := b.run("deny", "fails "+strings.Join(commands, "\nfails "))
		wantAsked(asked)
		wantLines(t, "writes", b.Writes())
		for _, action := range actions {
			if strings.Count(result.Stdout, "egressbox policy: "+action) < 2 {
				t.Errorf("a client did not show the refusal of %s:\n%s", action, result)
			}
		}
		_, asked = b.run("once", strings.Join(commands, "\n"))
		if wantAsked(asked); len(b.Writes()) != len(commands) {
			t.Errorf("want a write for each command, got %q", b.Writes())
		}
	})
}

func TestMergeObeysBranches(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gh", "gh")
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	mergeByCurl := curlAPI("PUT", "pulls/1/merge")

	b.configure(proxied, fromVariable, `"reviewOrMerge": "allow", "branches": {"main": "deny"}`)
	result, _ := b.run("once", "fails "+mergeByGh+"; fails "+mergeByCurl)
	if strings.Count(result.Stdout, "reviewOrMerge to refs/heads/main is denied by actions.branches main") != 2 {
		t.Errorf("want two refusals:\n%s", result)
	}
	wantLines(t, "writes", b.Writes())

	b.configure(proxied, fromVariable, `"reviewOrMerge": "allow", "branches": {"main": "ask"}`)
	_, asked := b.run("once", mergeByCurl)
	wantLines(t, "asked", asked, "reviewOrMerge acme/app refs/heads/main")

	b.configure(proxied, fromVariable, `"reviewOrMerge": "allow", "push": "deny", "branches": {"release/*": "deny"}`)
	_, asked = b.run("deny", mergeByGh)
	wantLines(t, "asked", asked)
	wantLines(t, "writes", b.Writes(), "PUT /repos/acme/app/pulls/1/merge", "mergePullRequest")
}

func TestAppTokensAreNarrowedAndRevoked(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gh", "gh")
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	// Another owner's repository must not open acme/other.
	b.Exec("git", "remote", "add", "upstream", "https://github.com/upstream/other").WantStatus(0)
	b.configure(proxied, b.fromApp(), "")
	grants := func() (described []string) {
		for _, grant := range b.Grants() {
			writable := slices.DeleteFunc(slices.Sorted(maps.Keys(grant.Permissions)), func(name string) bool { return grant.Permissions[name] == "read" })
			described = append(described, fmt.Sprint(grant.Repositories, " writes ", writable, " revoked ", grant.Revoked))
		}
		return described
	}
	const reading = "[app] writes [] revoked true"
	// Past a megabyte, git probes the server before it pushes.
	commit := clone("https://github.com/acme/app") + "head -c 2M /dev/urandom >noise; git add noise; git commit -q -m Noise;"

	result, _ := b.run("deny", "cat app.pem || true; fails git ls-remote https://github.com/acme/other;"+commit+"fails git push")
	result.WantStdout("403", "was declined").WantAbsent("PRIVATE KEY")
	wantLines(t, "tokens before any approval", grants(), reading)

	b.run("once", commit+`git push origin HEAD:kept HEAD:topic; git push origin :topic
		gh issue comment 1 -R acme/app --body B; gh api repos/acme/app/last`)
	wantLines(t, "tokens", grants(), reading, reading, "[app] writes [contents workflows] revoked true", "[app] writes [issues pull_requests] revoked true")
	b.wantRef("acme/app", "kept", true)
	b.wantRef("acme/app", "topic", false)
	if !slices.ContainsFunc(b.Requests(), func(r forgetest.Request) bool {
		return r.Path == "/repos/acme/app/last" && r.Token == b.Grants()[1].Token
	}) {
		t.Error("a later read did not use the read-only token")
	}

	b.Run("run", "--", "no-such-program").WantStatus(127)
	wantLines(t, "the token of a run that never started", grants()[4:], reading)
}
