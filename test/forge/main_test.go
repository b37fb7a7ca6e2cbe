//go:build linux

// Package forge_test runs credentials, request rules and actions with the real binary and real clients.
package forge_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/forgetest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

const fromVariable = `{"env": "HOST_VALUE"}`

// A route is how a client's connections reach egressbox.
type route struct {
	name, via string
	proxyEnv  bool
}

var (
	proxied  = route{"proxied", "connect", true}
	captured = route{"captured", "transparent", false}
)

// forEachRoute pairs each route with another back end and user.
func forEachRoute(t *testing.T, test func(*testing.T, *testnet.User, route)) {
	t.Parallel()
	t.Run(proxied.name, func(t *testing.T) {
		t.Parallel()
		test(t, testnet.NewUser(t, testnet.Ordinary).WithBackend(testnet.Bwrap), proxied)
	})
	t.Run(captured.name, func(t *testing.T) {
		t.Parallel()
		test(t, testnet.NewUser(t, testnet.Root).WithBackend(testnet.Builtin), captured)
	})
}

// A bench is a user whose project has the remote acme/app, with GitHub's stand-in and an approver.
type bench struct {
	*testnet.User
	*forgetest.Forge
	t      *testing.T
	github *testnet.Host
	hook   string

	mu       sync.Mutex
	decision string
	asked    []approvals.Question
	received strings.Builder // every message to the webhook
}

func newBench(t *testing.T, u *testnet.User) *bench {
	testneed.Program(t, "curl", "curl")
	b := &bench{t: t, Forge: forgetest.New(t, "acme/app", "acme/other", "acme/listed"), decision: "deny"}
	b.User = u.WithEnv("HOST_VALUE="+forgetest.Token, "GIT_TERMINAL_PROMPT=0", "GH_NO_UPDATE_NOTIFIER=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	b.Exec("sh", "-ec", "git init -q --template=; git remote add origin git@github.com:acme/app.git").WantStatus(0)
	hook := httptest.NewServer(http.HandlerFunc(b.answer))
	t.Cleanup(hook.Close)
	b.hook = hook.URL
	b.github = testnet.ClaimHost(t, forgetest.Hosts()...).HTTPS(443, b.Forge)
	t.Cleanup(b.wantNoSecretRecorded)
	return b
}

func (b *bench) configure(r route, source, actions string) {
	b.WriteSettings(fmt.Sprintf(`{
		"presets": ["github"],
		"network": {"proxyEnv": %t},
		"credentials": [{"env": "GH_TOKEN", "hosts": ["github.com", "api.github.com", "uploads.github.com"], "from": %s}],
		"actions": {%s},
	}`, r.proxyEnv, source, actions))
}

// fromApp returns the source for the stand-in's App.
func (b *bench) fromApp() string {
	return fmt.Sprintf(`{"githubApp": {"appId": %q, "installationId": %d, "privateKeyFile": %q}}`,
		forgetest.AppID, forgetest.InstallationID, b.WriteFile("app.pem", string(forgetest.AppKey())))
}

func (b *bench) answer(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var message struct{ Data approvals.Question }
	if err := json.NewDecoder(io.TeeReader(r.Body, &b.received)).Decode(&message); err != nil {
		b.t.Error(err)
	}
	b.asked = append(b.asked, message.Data)
	fmt.Fprintf(w, `{"decision": %q}`, b.decision)
}

// run runs a script, which stops at its first failure, while the approver gives one
// answer. It returns what was asked, each as "ACTION REPOSITORY REF...".
func (b *bench) run(decision, script string, flags ...string) (testnet.Result, []string) {
	b.t.Helper()
	b.mu.Lock()
	b.decision, b.asked = decision, nil
	b.mu.Unlock()
	const fails = `fails() { if "$@"; then echo "did not fail: $*"; exit 1; fi; }; exec 2>&1; `
	result := b.Run(append(append([]string{"run", "-v", "--webhook", b.hook}, flags...), "--", "sh", "-ec", fails+script)...).WantStatus(0)
	for _, secret := range b.secrets() {
		result.WantAbsent(secret)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var asked []string
	for _, q := range b.asked {
		asked = append(asked, strings.TrimSpace(q.Action+" "+q.Repository+" "+strings.Join(q.Refs, " ")))
	}
	return result, asked
}

func (b *bench) secrets() []string {
	secrets := []string{forgetest.Token}
	for _, grant := range b.Grants() {
		secrets = append(secrets, grant.Token)
	}
	return secrets
}

func (b *bench) wantNoSecretRecorded() {
	recorded := b.ReadFile(b.AuditLog) + b.webhookText()
	for _, secret := range b.secrets() {
		if strings.Contains(recorded, secret) {
			b.t.Errorf("a secret is in the log or went to the webhook:\n%s", recorded)
		}
	}
}

func (b *bench) webhookText() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.received.String()
}

func wantLines(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
