//go:build linux

package network_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

// advisedRule returns the rule that a blocked host's line offers.
func advisedRule(t *testing.T, result testnet.Result) string {
	t.Helper()
	match := regexp.MustCompile(`--allow '?([^ ',\n]+)`).FindStringSubmatch(result.Stderr)
	if match == nil {
		t.Fatalf("no rule is offered\n%s", result)
	}
	return match[1]
}

func TestTheAdviceOnABlockWorks(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	host := testnet.NewHost(t).Web().HTTP(8080, site())
	for _, request := range []string{
		byVariables.curl + "https://" + host.Name, byCapture.curl + host.Name, bySOCKS.curl + host.Address(8080),
		byCapture.curl + host.IPv4.String() + ":8080", byVariables.curl + literal6(host), byConnect.curl + literal6(host) + ":8080",
	} {
		u := newUser(t)
		refused := u.Run("run", "--", "sh", "-c", request+" >/dev/null 2>&1").WantFailure()
		wantLines(t, refused, "(not_listed)")
		u.Run("run", "--allow", advisedRule(t, refused), "--", "sh", "-c", request).WantStatus(0).WantStdout(testnet.Greeting)
		_, command, _ := strings.Cut(refused.Stderr, "for good with: ")
		u.Exec("sh", "-c", command).WantStatus(0)
		wantLines(t, u.Run("run", "--", "sh", "-c", request).WantStatus(0).WantStdout(testnet.Greeting))
	}
}

func TestABlockedRequestSaysWhy(t *testing.T) {
	t.Parallel()
	host, missing := testnet.NewHost(t).Web(), testnet.NewHost(t).ResolveTo()
	b := start(t, newUser(t), "-q", "--allow", missing.Name)
	const status = `Proxy-Status: egressbox; error=http_request_denied; details="not_listed"`
	b.wantFailure(byVariables.curl+"-i "+host.Name, "403 Forbidden", status, "egressbox allow "+host.Name)
	b.wantFailure(byVariables.curl+"-i https://"+host.Name, "403 Forbidden", status)
	b.wantFailure(byCapture.curl+"-i "+host.IPv4.String(), "403 Forbidden", status)
	b.wantFailure(byVariables.curl+"-i "+missing.Name, "502 Bad Gateway", "error=dns_error")
	b.wantFailure(byCapture.curl+missing.Name, "Could not resolve")
	wantLines(t, b.finish().WantStatus(0))
}

func TestFailOnBlock(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	allowed, other, u := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), newUser(t)
	for script, status := range map[string]int{
		"curl -s " + allowed.Name:                 0,
		"curl -s " + allowed.Address(9) + ";:":    0, // a failed dial is no block
		"getent hosts " + allowed.Name:            0,
		"getent hosts " + other.Name + ";:":       123,
		"curl -s " + other.Name:                   123,
		byCapture.curl + literal6(other) + ":9;:": 123,
		"curl -s " + other.Name + "; exit 7":      7,
	} {
		u.Run("run", "-q", "--fail-on-block", "--allow", allowed.Name, "--", "sh", "-c", script).WantStatus(status)
	}
	u.Run("run", "--", "curl", "-s", other.Name).WantStatus(0)
}

func TestEachDecisionIsOneAuditLine(t *testing.T) {
	t.Parallel()
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		allowed, other, began := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), time.Now()
		b := start(t, u, "--allow", allowed.Name)
		id := b.output(`printf %s "$EGRESSBOX_RUN"`)
		var want []string
		for _, w := range []way{byVariables, byConnect, bySOCKS, byCapture} {
			b.wantOutput(w.curl+"-H 'Authorization: private' "+allowed.Name+"/?private", testnet.Greeting)
			b.wantFailure(w.curl + other.IPv4.String())
			if w == byCapture {
				want = append(want, fmt.Sprintf("dns %s allowed allowlist %[1]s", allowed.Name))
			}
			want = append(want, fmt.Sprintf("%s %s:80 allowed allowlist %[2]s", w.via, allowed.Name), fmt.Sprintf("%s %s:80 blocked not_listed ", w.via, other.IPv4))
		}
		b.wantFailure(byCapture.curl + other.Name)
		want = append(want, fmt.Sprintf("%s %s blocked not_listed ", policy.ViaDNS, other.Name))
		b.finish().WantStatus(0)

		var got []string
		for _, event := range auditEvents(t, u) {
			if event.Run != id || event.Time.Before(began.Truncate(time.Second)) {
				t.Errorf("%+v is not of the run %s", event, id)
			}
			got = append(got, fmt.Sprintf("%s %s %s %s %s", event.Via, event.Target(), event.Decision, event.Reason, event.Rule))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the log holds\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		for line := range strings.Lines(u.ReadFile(u.AuditLog)) {
			var fields map[string]json.RawMessage
			must(t, json.Unmarshal([]byte(line), &fields))
			if string(fields["v"]) != "1" || fields["port"] == nil || fields["rule"] == nil || strings.Contains(line, "private") {
				t.Errorf("a line lacks a field, or holds a header or query: %s", line)
			}
		}
	})
}
