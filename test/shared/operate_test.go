//go:build linux

package shared

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func (r *replica) awaitConnect(login string, host *testnet.Host, want int) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprintf("%d for %s", want, login), func() bool {
		conn := r.send(login, "CONNECT", host.Address(echoPort))
		defer conn.Close()
		return statusOf(conn) == want
	})
}

func TestATokenChangesWithNoSignalAndNoOutage(t *testing.T) {
	t.Parallel()
	const next, green = "red:next-0123456789abcdef", "green:green-0123456789abcdef"
	u, origin := newOperator(t), newOrigin(t)
	u.WriteSettings(twoClients(origin, origin, ""))
	r := start(t, u)
	tunnel := r.tunnel(red, origin)

	u.WriteFile("~/red.token", "red-0123456789abcdef\nnext-0123456789abcdef\n")
	r.awaitConnect(next, origin, http.StatusOK)
	r.tunnel(red, origin)

	// An entry that comes before its token holds up neither a revocation nor, later, itself.
	u.WriteSettings(strings.Replace(twoClients(origin, origin, ""), `"blue":`, `"green": {"tokenFile": "~/green.token", "profile": "b"}, "blue":`, 1))
	r.WaitFor(`client "green": cannot read the token`)
	u.WriteFile("~/red.token", "next-0123456789abcdef\n")
	r.awaitConnect(red, origin, http.StatusProxyAuthRequired)
	r.awaitReply("/healthz", "the last reload failed")
	u.WriteFile("~/green.token", "green-0123456789abcdef\n")
	r.awaitConnect(green, origin, http.StatusOK)
	r.awaitReply("/healthz", `"status":"ok"`)
	r.tunnel(next, origin)
	wantAlive(t, tunnel)
}

func TestATokenThatASandboxCanWriteWaitsForTheSignal(t *testing.T) {
	t.Parallel()
	const planted = "red:planted-0123456789abcdef"
	u, origin := newOperator(t), newOrigin(t)
	file := u.WriteFile("red.token", "red-0123456789abcdef")
	u.WriteSettings(strings.Replace(twoClients(origin, origin, ""), "~/red.token", file, 1))
	r := start(t, u)
	u.WriteFile(file, strings.TrimPrefix(planted, "red:"))
	r.WaitFor("red.token lies in a folder that a sandbox could write")
	r.wantConnect(planted, origin.Address(echoPort), http.StatusProxyAuthRequired)
	r.hangUp("reloaded")
	r.tunnel(planted, origin)
}

func TestAFailedReloadShowsUntilItIsMended(t *testing.T) {
	t.Parallel()
	u, origin := newOperator(t), newOrigin(t)
	u.WriteSettings(twoClients(origin, origin, ""))
	r := start(t, u)
	u.WriteSettings(twoClients(origin, origin, `"nosuchkey": {},`))
	if health := r.awaitReply("/healthz", `"degraded"`); strings.Contains(health, "nosuchkey") {
		t.Errorf("anyone can read this, and it quotes the file: %s", health)
	}
	r.awaitReply("/metrics", `egressbox_reloads_total{result="failed"} 1`)

	// A token is still followed, and its success does not hide the fault.
	u.WriteFile("~/red.token", "next-0123456789abcdef\n")
	r.awaitConnect("red:next-0123456789abcdef", origin, http.StatusOK)
	r.awaitReply("/metrics", `egressbox_reloads_total{result="failed"} 2`)
	r.awaitReply("/metrics", "\negressbox_settings_stale 1")

	u.WriteSettings(twoClients(origin, origin, ""))
	r.awaitReply("/metrics", "\negressbox_settings_stale 0")
	r.awaitReply("/healthz", `"status":"ok"`)
}

func TestStandardOutputSaysWhoAskedAndWhoFailedToSignIn(t *testing.T) {
	t.Parallel()
	u, origin := newOperator(t), newOrigin(t)
	u.WriteSettings(twoClients(origin, origin, ""))
	r := start(t, u, "--log-stdout")
	r.wantConnect("", origin.Address(echoPort), http.StatusProxyAuthRequired)
	for range 50 {
		r.wantConnect("red:wrong-0123456789abcdef", origin.Address(echoPort), http.StatusProxyAuthRequired).Close()
	}
	r.curl("socks5h", "red-0123456789abcdef:red", "http://"+origin.Name).WantFailure()
	r.curl("http", "blue:wrong-0123456789abcdef", "http://"+origin.Name).WantFailure()
	r.awaitReply("/metrics", `egressbox_blocked_total{domain="other",reason="wrong_token"} 52`)

	r.awaitReply("/metrics", "egressbox_sandboxes_active 0")
	tunnel := r.tunnel(red, origin)
	r.awaitReply("/metrics", "egressbox_sandboxes_active 1")
	tunnel.Close()
	r.awaitReply("/v1/sandboxes", `"sandboxes":[]`)
	r.awaitReply("/metrics", "egressbox_sandboxes_active 0")

	r.signal(syscall.SIGTERM)
	result := r.Wait().WantStatus(0).WantAbsent("0123456789abcdef").WantAbsent("#code=")
	seen, log := map[string]int{}, u.ReadFile(u.AuditLog)
	for line := range strings.Lines(result.Stdout) {
		var event policy.Event
		must(t, json.Unmarshal([]byte(line), &event))
		if !strings.Contains(log, line) {
			t.Errorf("the log lacks %s", line)
		}
		seen[fmt.Sprint(event.Run, " ", event.Peer, " ", event.Via, " ", event.Reason, " ", event.Detail)]++
	}
	want := map[string]int{
		`shared-proxy 127.0.0.1 connect wrong_token for client "red"`:    50,
		`shared-proxy 127.0.0.1 http wrong_token for client "blue"`:      1,
		"shared-proxy 127.0.0.1 socks wrong_token for an unknown client": 1,
		"red 127.0.0.1 connect allowlist ":                               1,
	}
	if fmt.Sprint(seen) != fmt.Sprint(want) {
		t.Errorf("standard output has\n%v, want\n%v", seen, want)
	}
}

func TestPresetsWithNoToolGoByItsVariables(t *testing.T) {
	t.Parallel()
	u, registry := newOperator(t), newOrigin(t)
	u.WriteSettings(`{"profiles": {"ci": {"presets": ["npm", "go"]}}, "clients": {"red": {"tokenFile": "~/red.token", "profile": "ci"}}}`)
	bare := u.WithEnv("PATH=/absent", "GOPROXY=", "npm_config_registry=https://"+registry.Name)
	bare.Run("config", "check").WantStatus(0).WantStderr("warning: preset go: it allows no registry").WantAbsent("preset npm")
	r := await(t, u, bare.Start(serveArgs()...))
	if health := r.awaitReply("/healthz", "the preset go allows no host"); strings.Contains(health, "npm") || !strings.Contains(health, "degraded") {
		t.Error(health)
	}
	r.curl("http", red, "https://"+registry.Name).WantStatus(0).WantStdout(testnet.Greeting)
}

func TestAClientWithOnlyAddressesOpensNothing(t *testing.T) {
	t.Parallel()
	u, origin := newOperator(t), newOrigin(t)
	u.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": [%q]},
		"clients": {"vm": {"addresses": ["127.0.0.1"]}, "red": {"tokenFile": "~/red.token"}}}`, origin.Name))
	r := start(t, u)
	r.tunnel(red, origin)
	for _, login := range []string{"", "vm:"} {
		r.wantConnect(login, origin.Address(echoPort), http.StatusProxyAuthRequired)
	}
}

func TestOnlyATerminalGetsTheSignInLink(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "script", "bsdutils")
	for flags, want := range map[string]bool{"": true, "2>&1 | cat": false, "--proxy-listen 127.0.0.1:0": false} {
		u := testnet.NewUser(t, testnet.Ordinary)
		serve := u.Launch(u.Command("script", "-qc", "egressbox serve --listen 127.0.0.1:0 "+flags, "/dev/null"))
		if line := serve.WaitFor("; sign in at"); strings.Contains(line, "#code=") != want {
			t.Errorf("serve %s prints %s", flags, line)
		}
	}
}
