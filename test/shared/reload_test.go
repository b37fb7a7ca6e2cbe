//go:build linux

package shared

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestReloadChangesRulesTokensAndClients(t *testing.T) {
	t.Parallel()
	u, forRed, forBlue, later := newOperator(t), newOrigin(t), newOrigin(t), newOrigin(t)
	u.WriteSettings(twoClients(forRed, forBlue, ""))
	r := start(t, u)
	reds, blues := r.tunnel(red, forRed), r.tunnel(blue, forBlue)

	const renewed = "red:renewed-0123456789abcdef"
	u.WriteFile("~/red.token", "")
	r.hangUp(`keeping the last good rules, clients and tokens: client "red": the token`)
	wantAlive(t, reds)
	u.WriteFile("~/red.token", strings.TrimPrefix(renewed, "red:"))
	r.hangUp("reloaded")
	wantAlive(t, reds)
	wantAlive(t, blues)
	r.wantConnect(red, forRed.Address(echoPort), http.StatusProxyAuthRequired)
	reds = r.tunnel(renewed, forRed)

	for content, fault := range map[string]string{
		`{"clients":`: "sandbox.json:1",
		twoClients(later, later, `"actions": {"push": "deny"},`): `cannot enforce "actions"`,
	} {
		u.WriteSettings(content)
		r.hangUp(fault)
		wantAlive(t, reds)
		r.tunnel(blue, forBlue)
		r.wantConnect(blue, later.Address(echoPort), http.StatusForbidden)
	}

	// An edit needs no signal.
	u.WriteSettings(twoClients(later, forBlue, ""))
	wantCut(t, reds)
	wantAlive(t, blues)
	reds = r.tunnel(renewed, later)

	u.WriteSettings(strings.Replace(twoClients(later, forBlue, ""), `"blue":`, `"green":`, 1))
	wantCut(t, blues)
	wantAlive(t, reds)
	r.wantConnect(blue, forBlue.Address(echoPort), http.StatusProxyAuthRequired)
	r.tunnel("green:blue-0123456789abcdef", forBlue)
}

func TestLosingTheLastClientOpensNothing(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"127.0.0.1:0", ":0"} {
		u, origin := newOperator(t), newOrigin(t)
		u.WriteSettings(twoClients(origin, origin, ""))
		r := start(t, u, "--proxy-listen", address)
		tunnel := r.tunnel(red, origin)
		u.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": [%q]}}`, origin.Name))
		r.hangUp("serves 0 clients")
		wantCut(t, tunnel)
		r.wantConnect("", origin.Address(echoPort), http.StatusProxyAuthRequired)
		r.wantConnect(red, origin.Address(echoPort), http.StatusProxyAuthRequired)
	}
}

func TestAFirstClientEndsOpenAccess(t *testing.T) {
	t.Parallel()
	u, origin := newOperator(t), newOrigin(t)
	u.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": [%q]}}`, origin.Name))
	r := start(t, u)
	tunnel := r.tunnel("", origin)
	u.WriteSettings(twoClients(origin, origin, ""))
	wantCut(t, tunnel)
	r.wantConnect("", origin.Address(echoPort), http.StatusProxyAuthRequired)
	r.tunnel(red, origin)
}

func TestAFileThatASandboxCanWriteWaitsForTheSignal(t *testing.T) {
	t.Parallel()
	u, before, after := newOperator(t), newOrigin(t), newOrigin(t)
	r := start(t, u, "--config", u.WriteFile("proxy.json", twoClients(before, before, "")))
	u.WithStdin(twoClients(after, after, "")).Run("run", "--", "sh", "-c", "cat >proxy.json").WantStatus(0)
	r.WaitFor("send SIGHUP to load it")
	r.wantConnect(red, after.Address(echoPort), http.StatusForbidden)
	r.hangUp("reloaded")
	r.tunnel(red, after)
}

func TestPlainServeOutlivesAHangUp(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	r := await(t, u, u.Start("serve", "--listen", "127.0.0.1:0"))
	r.hangUp("nothing to reload")
	r.awaitReply("/healthz", `"status":"ok"`)
	r.signal(syscall.SIGTERM)
	r.Wait().WantStatus(0)
}
