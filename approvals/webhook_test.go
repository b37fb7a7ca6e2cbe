package approvals

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

var testSecret = "whsec_" + strings.Repeat("dGVzdHRl", 4)

// decideWith returns the verdict that approver leads to, and what the user is told.
func decideWith(t *testing.T, approver Approver, timeout time.Duration) (verdict policy.Verdict, told string) {
	desk := NewDesk(Options{
		Sandbox: Sandbox{Name: "demo"}, Approvers: []Approver{approver}, Timeout: timeout,
		Notify: func(line string) { told = line },
	})
	verdict = desk.Decide(t.Context(), target("a.test:443"))
	desk.Close()
	return verdict, told
}

func TestWebhookRequestIsSigned(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		verifier, _ := standardwebhooks.NewWebhook(testSecret)
		var event struct {
			Type string
			Data Question
		}
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &event) != nil ||
			event.Type != "approval.requested" || event.Data.Rule != "a.test" || event.Data.Sandbox.Name != "demo" || event.Data.Sandbox.Command == nil {
			t.Errorf("%v: %s", err, body)
		}
		_, _ = io.WriteString(w, `{"decision": "run"}`)
	}))
	defer server.Close()
	hook, err := NewWebhook(server.URL, "\uFEFF"+testSecret+"\r\n")
	if err != nil {
		t.Fatal(err)
	}
	verdict, _ := decideWith(t, hook, 0)
	want(t, verdict, approved+"a.test")
}

func TestWebhookReplies(t *testing.T) {
	const allow = `{"decision":"once"}`
	for _, test := range []struct {
		status              int
		body, verdict, told string
	}{
		{200, allow, approved, ""},
		{200, `{"decision":"deny","why":"no"}`, declined + "a.test", ""},
		{202, allow, "blocked/timeout/", ""},
		{201, allow, nobody, "status 201"},
		{307, allow, nobody, "redirects"},
		{500, allow, nobody, "status 500"},
		{200, "", nobody, "not JSON"},
		{200, allow + allow, nobody, "not JSON"},
		{200, `{"decision":"yes"}`, nobody, `said "yes"`},
		{200, allow + strings.Repeat(" ", maxReplyBytes), nobody, "longer than"},
		{0, "", nobody, "no answer from the webhook"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if test.status == 0 {
				panic(http.ErrAbortHandler)
			}
			_, _ = io.Copy(io.Discard, r.Body)
			if r.URL.Path != "/moved" {
				w.Header().Set("Location", "/moved")
				w.WriteHeader(test.status)
			}
			_, _ = io.WriteString(w, test.body)
		}))
		hook, err := NewWebhook(strings.Replace(server.URL, "//", "//hush:hush@", 1)+"/hush?key=hush", "")
		if err != nil {
			t.Fatal(err)
		}
		var timeout time.Duration
		if test.status == http.StatusAccepted {
			timeout = 100 * time.Millisecond
		}
		verdict, told := decideWith(t, hook, timeout)
		server.Close()
		want(t, verdict, test.verdict)
		if !strings.Contains(told, test.told) || test.told == "" && told != "" || strings.Contains(told, "hush") {
			t.Errorf("status %d: told %q, want %q", test.status, told, test.told)
		}
	}
}

func TestWebhookSettings(t *testing.T) {
	for _, test := range []struct{ address, secret, fault string }{
		{"http://localhost:1/", "", ""},
		{"http://[::1]:1/", "", ""},
		{"https://hook.test/", testSecret, ""},
		{"https://hush@hook.test/?hush", "", "needs a secret"},
		{"http://localhost.hook.test/", " ", "needs a secret"},
		{"http://localhost:1/", "whsec_hush", "too short"},
		{"https://hook.test/", "hush hush!", "base64"},
		{"hook.test/hush", testSecret, "not a URL"},
		{"https://hush:%@hook.test/", testSecret, "not a URL"},
	} {
		_, err := NewWebhook(test.address, test.secret)
		if (err == nil) != (test.fault == "") || err != nil && (!strings.Contains(err.Error(), test.fault) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%s: got %v, want %q", test.address, err, test.fault)
		}
	}
	if stayOnLoopback("", "127.0.0.1:1", nil) != nil || stayOnLoopback("", "203.0.113.7:1", nil) == nil {
		t.Error("an unsigned webhook is not held to loopback")
	}
}

func TestCloseEndsWebhookCalls(t *testing.T) {
	// The server stays silent: in the TLS handshake, or after the request.
	for _, scheme := range []string{"https", "http"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		check := testkit.NoLeaks(t)
		hook, err := NewWebhook(scheme+"://"+listener.Addr().String(), "")
		if err != nil {
			t.Fatal(err)
		}
		desk := NewDesk(Options{Approvers: []Approver{hook}})
		go desk.Decide(t.Context(), target("a.test:443"))
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		desk.Close()
		check(1)
	}
}
