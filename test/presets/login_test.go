//go:build linux

package presets_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/modeltest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	signIn = `printf '{"claudeAiOauth": %%s}' "$(curl -fsS --json '{"code": "%s"}' https://platform.claude.com/v1/oauth/token)" >~/.claude/.credentials.json; `
	// client defines `token KIND` and `ask URL`, which prints the status.
	client = `token() { sed -n "s/.*\"$1_token\": *\"\([^\"]*\).*/\1/p" ~/.claude/.credentials.json; }
		ask() { curl -sS -o /dev/null -w '%{http_code} ' -H "Authorization: Bearer $(token access)" -d {} "$@"; }; `
	prompt = client + "ask https://api.anthropic.com/v1/messages; "
)

func newVendor(t *testing.T) *modeltest.Vendor {
	vendor := &modeltest.Vendor{}
	testnet.ClaimHost(t, modeltest.Hosts...).HTTPS(443, vendor)
	return vendor
}

func logIn(u *testnet.User, account string) testnet.Result {
	return u.Run("login", "claude", "--", "sh", "-ec", fmt.Sprintf(signIn, account))
}

func TestOneLoginServesEveryProjectAndStaysOutside(t *testing.T) {
	forBoth(t, func(t *testing.T, u *testnet.User) {
		vendor := newVendor(t)
		wantAccounts := func(want ...string) {
			t.Helper()
			if _, got := vendor.Take(); !slices.Equal(got, want) {
				t.Errorf("the accounts were %q, want %q", got, want)
			}
		}
		const hostsOwn = `{"claudeAiOauth": {"access_token": "the host's own"}}`
		u.WriteFile("~/.claude/.credentials.json", hostsOwn)
		logIn(u, "first").WantStatus(0).WantStderr("tokens stay outside")

		other := u.WithDir(u.Mkdir("~/other"))
		inside(u, "claude", prompt+"env; cat ~/.claude/.credentials.json").WantStdout("200 ", "egressbox_login_").WantAbsent(modeltest.Secret).WantAbsent("host's own")
		inside(other, "claude", prompt, "--overlay").WantStdout("200 ")
		wantAccounts("first")

		elsewhere := testnet.NewHost(t)
		elsewhere.HTTPS(443, vendor)
		inside(u, "claude", client+`ask https://`+elsewhere.Name+`/v1/messages; ask https://claude.ai/v1/messages
			ask https://api.anthropic.com/api/oauth/claude_cli/create_api_key; ask --path-as-is https://api.anthropic.com/v1/../api/oauth/claude_cli/create_api_key`,
			"--allow", elsewhere.Name).WantStdout("401 401 401 401 ")

		inside(u, "claude", fmt.Sprintf(signIn, "second")+prompt).WantStdout("200 ")
		inside(other, "claude", prompt)
		inside(u, "claude", prompt)
		wantAccounts("second", "first")

		u.Run("login", "claude", "--", "true").WantStatus(1).WantStderr("nothing has changed")
		inside(u, "claude", prompt).WantStdout("200 ")
		u.Run("logout", "claude").WantStatus(0).WantStdout("signed out")
		inside(u, "claude", "test ! -e ~/.claude/.credentials.json").WantStatus(0)
		if got := u.ReadFile("~/.claude/.credentials.json"); got != hostsOwn {
			t.Errorf("the host's own login is now %s", got)
		}
	})
}

func TestRunsSideBySideSpendARefreshTokenOnce(t *testing.T) {
	forBoth(t, func(t *testing.T, u *testnet.User) {
		vendor := newVendor(t)
		vendor.SetLifetime(time.Millisecond)
		logIn(u, "first").WantStatus(0)
		vendor.SetLifetime(time.Hour)
		const renew = client + `curl -sS --json "{\"refresh_token\": \"$(token refresh)\"}" https://platform.claude.com/v1/oauth/token; `
		var runs []*testnet.Process
		for i := range 3 {
			runs = append(runs, u.WithDir(u.Mkdir(fmt.Sprint("~/p", i))).Start("run", "--preset", "claude", "--", "sh", "-ec", renew+prompt))
		}
		for _, run := range runs {
			run.Wait().WantStatus(0).WantStdout("egressbox_login_", "200 ").WantAbsent(modeltest.Secret)
		}
		if got := vendor.Renewals(); got != 1 {
			t.Errorf("%d renewals", got)
		}
	})
}

func TestADamagedLoginStopsTheRunAndCanBeReplaced(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	newVendor(t)
	u.WriteFile("~/.local/state/egressbox/logins-v1/claude.json", "{")
	inside(u, "claude", "true").WantStatus(125).WantStderr("egressbox login claude")
	logIn(u, "first").WantStatus(0)
	inside(u, "claude", prompt).WantStdout("200 ")
}

func TestCopilotsPresetOpensNoForge(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	testnet.ClaimHost(t, modeltest.Hosts...).HTTPS(443, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	const script = `ask() { curl -sS -o /dev/null -w '%{http_code} ' "$@"; }
		ask https://api.github.com/user; ask -d x https://api.githubcopilot.com/chat/completions
		ask -d x https://api.github.com/gists; ask https://api.github.com/repos/acme/app; ask -d x https://api.githubcopilot.com/mcp; ask -d x https://api.githubcopilot.com/mcp/x/all`
	inside(u, "copilot", script).WantStdout("200 200 403 403 403 403 ").WantStderr("network.requests")
	inside(u, "copilot", script, "--allow", "api.github.com").WantStdout("200 200 200 200 403 403 ")
}

func TestTheBrowserReachesCodexsSignInAndNoOtherPort(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("index.html", "signed in")
	const script = `busybox httpd -p 127.0.0.1:1454; busybox httpd -p 127.0.0.1:1455; cat`
	testneed.Program(t, "busybox", "busybox-static")
	run := u.Start("run", "--preset", "codex", "--", "sh", "-ec", script)
	testkit.Eventually(t, "the port is published", func() bool { return u.Exec("curl", "-s", "http://127.0.0.1:1455/").Stdout == "signed in" })
	u.Exec("curl", "-s", "http://127.0.0.1:1454/").WantStatus(7)
	run.Stdin.Close()
	run.Wait().WantStatus(0)
}
