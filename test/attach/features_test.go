//go:build linux

package attach_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/internal/broker/authority"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

var nameserver = "nameserver " + testnet.ResolverIPv4.String() + "\n"

// A webhook is on the far side, so that a sidecar's call has to pass the sidecar's own rules.
type webhook struct {
	url   string
	mu    sync.Mutex
	asked []string
}

// newWebhook gives the answers in turn, and then repeats the last.
func newWebhook(t *testing.T, r *testattach.Rig, answers ...string) *webhook {
	r.SetEnv("EGRESSBOX_WEBHOOK_SECRET=whsec_" + strings.Repeat("A", 32))
	hook := new(webhook)
	hook.url = "https://" + testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a short one fails the test's own check
		hook.mu.Lock()
		defer hook.mu.Unlock()
		fmt.Fprintf(w, `{"decision": %q}`, answers[min(len(hook.asked), len(answers)-1)])
		hook.asked = append(hook.asked, string(body))
	})).Name
	return hook
}

func (h *webhook) questions() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.asked)
}

func TestAWebhookAnswersQuestions(t *testing.T) {
	forEach(t, testattach.Distinct, func(t *testing.T, r *testattach.Rig) {
		saved, declined, hook := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), newWebhook(t, r, "save", "save-deny")
		r.Attach("--webhook", hook.url, "--name", "shop")
		wantReachable(r.Client, "https://"+saved.Name, saved.Name)
		wantRefused(r.Client, "https://"+declined.Name)
		declined.WantUntouched()
		if asked := hook.questions(); len(asked) != 2 || !strings.Contains(asked[0], saved.Name) || !strings.Contains(asked[0], `"shop`) {
			t.Errorf("it asked %q", asked)
		}
		if settings := r.User.ReadFile(r.User.SettingsFile); !strings.Contains(settings, saved.Name) || !strings.Contains(strings.Join(strings.Fields(settings), ""), `"deniedDomains":["`+declined.Name) {
			t.Errorf("an answer is not in %s", settings)
		}
	})
}

func awaitReachable(t *testing.T, c *testattach.Container, host *testnet.Host) {
	t.Helper()
	testkit.Eventually(t, host.Name+" is allowed", func() bool { return c.Sh(curl+host.Name).Status == 0 })
}

func TestAnEditIsFollowed(t *testing.T) {
	forEach(t, testattach.Distinct, func(t *testing.T, r *testattach.Rig) {
		before, after := withEndlessDownload(t, testnet.NewHost(t).Web()), testnet.NewHost(t).Web()
		r.User.WriteSettings(allowing(before))
		filter := r.Attach()
		downloading := r.Client.Start(python(download, before.Name))
		downloading.WaitFor("begun")
		wantRefused(r.Client, after.Name)

		r.User.WriteSettings(allowing(after))
		downloading.Wait().WantStdout("Connection reset")
		awaitReachable(t, r.Client, after)
		wantRefused(r.Client, before.Name)

		r.User.WriteSettings(`{"network": `)
		filter.WaitFor("keeping the last good rules")
		wantReachable(r.Client, after.Name)
	})
}

func TestDecisionsAreCountedAndLogged(t *testing.T) {
	forEach(t, testattach.Distinct, func(t *testing.T, r *testattach.Rig) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t)
		filter := r.Attach("--allow", allowed.Name, "--metrics-listen", "127.0.0.1:0", "--log-stdout", "--name", "shop")
		_, metrics, _ := strings.Cut(filter.WaitFor("metrics at "), "metrics at ")
		wantReachable(r.Client, allowed.Name)
		wantRefused(r.Client, other.Name)
		r.Beside(curl+metrics+" "+strings.Replace(metrics, "metrics", "healthz", 1)).WantStatus(0).WantStdout(
			`egressbox_blocked_total{domain="`+other.Name+`",reason="not_listed"} 1`, `egressbox_requests_total{decision="allowed",via="transparent"} 1`)

		printed := stop(t, filter).Stdout
		for _, text := range []string{printed, r.User.ReadFile(r.User.AuditLog)} {
			var got []string
			for _, line := range decisionsIn(t, text) {
				got = append(got, fmt.Sprint(line.Name, " ", line.Via, " ", line.Host, " ", line.Decision))
			}
			if want := []string{"shop dns " + allowed.Name + " allowed", "shop transparent " + allowed.Name + " allowed", "shop dns " + other.Name + " blocked"}; !slices.Equal(got, want) {
				t.Errorf("want %q in\n%s", want, text)
			}
		}
	})
}

func TestCredentialsAndRequestRulesHold(t *testing.T) {
	const secret = "a-secret-0123456789abcdef"
	forEach(t, testattach.Distinct, func(t *testing.T, r *testattach.Rig) {
		host := testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			fmt.Fprint(w, "genuine: ", request.Header.Get("Authorization") == "Bearer "+secret, ", ", request.Header.Get("Authorization"))
		}))
		rule, err := policy.ParseAllowRule(host.Name)
		must(t, err)
		certificate, key, err := authority.Generate([]policy.Rule{rule})
		must(t, err)
		trusted := r.User.WriteFile("~/ca.pem", string(certificate))
		r.User.WriteSettings(fmt.Sprintf(`{
			"authority": {"certificateFile": %q, "keyFile": %q},
			"credentials": [{"env": "KEY", "hosts": [%[3]q], "from": {"file": %[4]q}}],
			"network": {"allowedDomains": [%[3]q], "requests": [{"host": %[3]q, "methods": ["DELETE"], "decision": "deny"}]}
		}`, trusted, r.User.WriteFile("~/ca.key", string(key)), host.Name, r.User.WriteFile("~/secret", secret)))
		filter := r.Attach("--log-stdout")
		call := curl + "--cacert " + trusted + " -H 'Authorization: Bearer egressbox_KEY' https://" + host.Name
		r.Client.Sh(call).WantStatus(0).WantStdout("genuine: true").WantAbsent(secret)
		r.Client.Sh(call + " -X DELETE").WantFailure().WantStderr("403")
		if got := host.Seen().Requests; !slices.Equal(got, []string{"GET " + host.Name + "/"}) {
			t.Errorf("the host got %q", got)
		}
		stop(t, filter).WantAbsent(secret)
	})
}
