//go:build linux

package shared

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const placeholder = "egressbox_API_KEY"

// newAPI returns a host that says which secret it got, without repeating it.
func newAPI(t *testing.T) *testnet.Host {
	return testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		names := map[string]string{"Bearer s3cret-first-0123": "first", "Bearer s3cret-second-0123": "second", "Bearer " + placeholder: "placeholder"}
		fmt.Fprintf(w, "got the %s", names[r.Header.Get("Authorization")])
	}))
}

// intercepting gives red a credential and one denied method on api. blue has neither.
func intercepting(api, echo *testnet.Host, denied, more string) string {
	return fmt.Sprintf(`{%[4]s
		"network": {"allowedDomains": [%[1]q, %[2]q]},
		"profiles": {"r": {
			"credentials": [{"env": "API_KEY", "hosts": [%[1]q], "from": {"file": "~/api.key"}}],
			"network": {"requests": [{"host": %[1]q, "methods": [%[3]q], "decision": "deny"}]}}},
		"clients": {"red": {"tokenFile": "~/red.token", "profile": "r"}, "blue": {"tokenFile": "~/blue.token"}}
	}`, api.Name, echo.Name, denied, more)
}

func makeAuthority(u *testnet.User) (setting string) {
	return u.Run("config", "authority", u.Path("~/ca")).WantStatus(0).Stdout + ","
}

func (r *replica) callAs(login, bundle, method string, api *testnet.Host) testnet.Result {
	r.t.Helper()
	return r.user.Exec("curl", "-sS", "--proxy", "http://"+login+"@"+r.proxy, "--cacert", r.user.Path(bundle),
		"-X", method, "-H", "Authorization: Bearer "+placeholder, "https://"+api.Name)
}

// wantNoConnection lets look-ups pass, since the host itself is allowed.
func wantNoConnection(t *testing.T, host *testnet.Host) {
	t.Helper()
	if seen := host.Seen(); len(seen.Connections) > 0 {
		t.Fatalf("a refused request left the proxy: %+v", seen)
	}
}

func TestCredentialsAndRequestRulesHoldForTheirProfile(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	const ours = "~/ca/authority.pem"
	u, api, echo := newOperator(t), newAPI(t), newOrigin(t)
	u.WriteFile("~/api.key", "s3cret-first-0123\n")
	u.WriteSettings(intercepting(api, echo, "DELETE", ""))
	authority := makeAuthority(u)
	u.WriteSettings(intercepting(api, echo, "DELETE", authority))
	r := start(t, u)

	r.callAs(red, ours, "DELETE", api).WantStdout("denied by")
	r.callAs(red, testnet.CABundle, "GET", api).WantFailure()
	wantNoConnection(t, api)
	r.callAs(red, ours, "GET", api).WantStdout("got the first")
	r.callAs(blue, testnet.CABundle, "DELETE", api).WantStdout("got the placeholder")
	r.awaitReply("/metrics", fmt.Sprintf(`{domain=%q,reason="request_rule"} 1`, api.Name))

	reds, blues := r.tunnel(red, echo), r.tunnel(blue, echo)
	u.WriteSettings("\n" + intercepting(api, echo, "PUT", authority))
	r.WaitFor("reloaded")
	r.callAs(red, ours, "PUT", api).WantStdout("denied by")
	r.callAs(red, ours, "DELETE", api).WantStdout("got the first")
	wantAlive(t, reds)

	u.WriteFile("~/api.key", "s3cret-second-0123\n")
	wantCut(t, reds)
	wantAlive(t, blues)
	r.callAs(red, ours, "GET", api).WantStdout("got the second")

	// The authority was not made for this host.
	u.WriteSettings(intercepting(echo, api, "PUT", authority))
	r.WaitFor("it cannot vouch for " + echo.Name)
	r.callAs(red, ours, "PUT", api).WantStdout("denied by")
	testkit.Eventually(t, "the line", func() bool {
		return strings.Contains(u.ReadFile(u.AuditLog), `"peer":"127.0.0.1","via":"connect","host":"`+api.Name+`","port":443,"decision":"blocked","reason":"request_rule"`)
	})
	if strings.Contains(r.Stderr()+u.ReadFile(u.AuditLog), "s3cret") {
		t.Error("a secret was logged")
	}
}

func TestAProxyWithNoTokensGivesNoCredential(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	u, api := newOperator(t), newAPI(t)
	u.WriteFile("~/api.key", "s3cret-first-0123\n")
	settings := fmt.Sprintf(`"credentials": [{"env": "API_KEY", "hosts": [%q], "from": {"file": "~/api.key"}}],
		"network": {"allowedDomains": [%[1]q], "requests": [{"host": %[1]q, "methods": ["PUT"], "decision": "deny"}]}`, api.Name)
	u.WriteSettings("{" + settings + "}")
	u.WriteSettings("{" + makeAuthority(u) + settings + "}")
	r := start(t, u)
	r.WaitFor("because the proxy asks for no token")
	r.callAs("a:b", "~/ca/authority.pem", "GET", api).WantStdout("got the placeholder")
	r.callAs("a:b", "~/ca/authority.pem", "PUT", api).WantStdout("denied by")
}

func TestActionsHoldForListedRepositories(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	u, forge := newOperator(t), newAPI(t)
	settings := func(more, choice string) string {
		return fmt.Sprintf(`{%s "network": {"allowedDomains": [%q]}, "actions": {"otherWrite": %q, "repositories": ["%[2]s/a/b"]},
			"clients": {"red": {"tokenFile": "~/red.token"}}}`, more, forge.Name, choice)
	}
	u.WriteSettings(settings("", "deny"))
	authority := makeAuthority(u)
	u.WriteSettings(settings(authority, "deny"))
	r := start(t, u)
	r.callAs(red, "~/ca/authority.pem", "POST", forge).WantStdout("denied by actions.otherWrite")
	wantNoConnection(t, forge)
	u.WriteSettings(settings(authority, "allow"))
	r.WaitFor("reloaded")
	r.callAs(red, "~/ca/authority.pem", "POST", forge).WantStdout("got the placeholder")
}

func TestTheAuthoritysKeyIsNeitherReplacedNorSeenByASandbox(t *testing.T) {
	t.Parallel()
	u, api := newOperator(t), newAPI(t)
	u.Run("config", "authority", u.Path("~/ca")).WantStatus(125).WantStderr("intercepts no host")
	u.WriteSettings(intercepting(api, api, "PUT", ""))
	u.WriteSettings("{" + makeAuthority(u) + "}")
	u.Run("run", "--read", u.Path("~/ca"), "--", "cat", u.Path("~/ca/authority.key"), u.Path("~/ca/authority.pem")).
		WantStdout("BEGIN CERTIFICATE").WantAbsent("PRIVATE KEY")
	u.WriteSettings(intercepting(api, api, "PUT", ""))
	u.Run("config", "authority", u.Path("~/ca")).WantStatus(125).WantStderr("authority.key exists")
}
