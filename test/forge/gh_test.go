//go:build linux

package forge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/forgetest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A ghCall is a command of gh's, and the actions that it asks about.
type ghCall struct{ args, asks string }

// runGh runs the calls in one sandbox, and approves all that they ask.
func (b *bench) runGh(calls []ghCall) testnet.Result {
	b.t.Helper()
	script := "export GH_REPO=acme/app; echo built >/tmp/file\n"
	var wanted []string
	for _, call := range calls {
		script += fmt.Sprintf("echo %q; gh %s || echo FAILED\n", "$ gh "+call.args, call.args)
		wanted = append(wanted, strings.Fields(call.asks)...)
	}
	result, asked := b.run("once", script)
	for i := range asked {
		asked[i] = strings.Fields(asked[i])[0]
	}
	wantLines(b.t, "asked", asked, wanted...)
	return result.WantAbsent("FAILED")
}

// An App's tokens are the hard case: each must have just what GitHub wants for that call.
func TestCommonGhCommandsWorkWithAnApp(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gh", "gh")
	b := newBench(t, testnet.NewUserOnDisk(t, testnet.Ordinary))
	b.configure(proxied, b.fromApp(), "")
	const publish = "otherWrite push"
	result := b.runGh([]ghCall{
		{"auth status", ""},
		{"repo view --json name", ""},
		{"repo clone acme/app /tmp/clone && cd /tmp/clone && git push -q origin HEAD:topic", "push"},
		{"repo sync", ""},
		{"search issues crash", ""},

		{"pr list", ""},
		{"pr view 1", ""},
		{"pr diff 1", ""},
		{"pr status", ""},
		{"pr checkout 1", ""},
		{"pr create --head topic --base main --title T --body B --draft --label bug", "openPullRequest openPullRequest"},
		{"pr edit 1 --title U", "openPullRequest"},
		{fmt.Sprint("pr ready ", forgetest.DraftNumber), "openPullRequest"},
		{"pr ready 1 --undo", "openPullRequest"},
		{"pr comment 1 --body B", "tracker"},
		{"pr review 1 --approve", "reviewOrMerge"},
		{"pr close 1", "openPullRequest"},
		{fmt.Sprint("pr reopen ", forgetest.ClosedNumber), "openPullRequest"},
		{"pr merge 1 --squash --delete-branch", "reviewOrMerge push"},
		{fmt.Sprint("pr merge --auto --merge ", forgetest.BlockedNumber), "reviewOrMerge"},
		{"pr merge 1 --disable-auto", "reviewOrMerge"},

		{"issue list", ""},
		{"issue view 1", ""},
		{"issue create --title T --body B --label bug", "tracker"},
		{"issue edit 1 --title U", "tracker"},
		{"issue close 1 --comment B", "tracker tracker"},
		{fmt.Sprint("issue reopen ", forgetest.ClosedNumber), "tracker"},
		{"issue lock 1", "tracker"},
		{"issue pin 1", "tracker"},
		{"label list", ""},
		{"label create new", "tracker"},
		{"label edit new --name old", "tracker"},

		{"release list", ""},
		{"release create v1 /tmp/file --notes N", publish + " otherWrite " + publish},
		{"release view v1", ""},
		{"release download v1 --output -", ""},
		{"release delete-asset v1 file --yes", "otherWrite"},
		{"release create v2 --draft --generate-notes --notes-start-tag v1", "otherWrite " + publish},
		{"release upload v2 /tmp/file", "otherWrite"},
		{"release edit v2 --draft=false", publish},
		{"release delete v1 --yes --cleanup-tag", "otherWrite push"},

		{"workflow list", ""},
		{"workflow run ci.yml", "otherWrite"},
		{"workflow disable ci.yml", "otherWrite"},
		{"run list", ""},
		{"run view 1", ""},
		{"run rerun 1", "otherWrite"},
		{"run cancel 1", "otherWrite"},

		{"api repos/acme/app/dispatches -f event_type=e", "otherWrite"},
		{"api repos/acme/app/deployments -f ref=main", "otherWrite push"},
		{"api repos/acme/app/deployments -f ref=main -F auto_merge=false", "otherWrite"},
		{"api repos/acme/app/comments/1 -X PATCH -f body=B", "tracker"},
	})
	result.WantStdout("--output -\nbuilt\n")
	b.wantRef("acme/app", "refs/tags/v2", true)
}

func TestGhCommandsThatNeedAPersonalToken(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gh", "gh")
	b := newBench(t, testnet.NewUser(t, testnet.Root))
	calls := []ghCall{
		{"secret set NAME --body B", "otherWrite"},
		{"repo edit --description D", "otherWrite"},
		{"gist create /tmp/file", "otherWrite"},
	}
	b.configure(captured, b.fromApp(), "")
	for _, call := range calls {
		result, _ := b.run("once", "export GH_REPO=acme/app; echo built >/tmp/file; fails gh "+call.args)
		result.WantStdout("Resource not accessible by integration")
	}
	b.configure(captured, fromVariable, "")
	b.runGh(calls)
}

func TestPublishingADraftIsAPushOfItsTag(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gh", "gh")
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	const allowed = `"otherWrite": "allow", "push": "allow"`
	b.configure(proxied, fromVariable, allowed)
	b.run("deny", "export GH_REPO=acme/app; echo built >file; gh release create v1 file --notes N; gh release create v2 --draft --notes N")
	b.wantRef("acme/app", "refs/tags/v1", true)

	const publish = "gh api -X PATCH repos/acme/app/releases/2 -F draft=false"
	for _, source := range []string{fromVariable, b.fromApp()} {
		b.configure(proxied, source, allowed+`, "branches": {"refs/tags/v2": "deny"}`)
		result, _ := b.run("deny", "fails "+publish)
		result.WantStdout("push to refs/tags/v2 is denied by actions.branches")
	}
	b.wantRef("acme/app", "refs/tags/v2", false)
	b.configure(proxied, b.fromApp(), allowed)
	b.run("deny", publish)
	b.wantRef("acme/app", "refs/tags/v2", true)
}
