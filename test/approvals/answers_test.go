//go:build linux

package approvals_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/apischema"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTheClientIsToldWhy(t *testing.T) {
	t.Parallel()
	const (
		given = `{"decision": %q, "reason": "Use the\r\nX-Evil: \u001b[2Jmirror | é", "approver": "on-call"}`
		shown = `Use the X-Evil: \x1b[2Jmirror | `
	)
	u, hook := newUser(t), startReceiver(t)
	b := startBox(t, u, "--webhook", hook.url, "--report", u.Path("~/report.json"))
	for _, try := range []struct {
		client   string
		decision approvals.Answer
	}{
		{"curl -sS https://", approvals.Deny},
		{"curl -sS http://", approvals.Deny},
		{"curl -sS --noproxy '*' http://", approvals.Deny},
		{"curl -sS https://", approvals.SaveDeny},
	} {
		host := testnet.NewHost(t).Web()
		wait := b.begin(try.client + host.Name + ` -v 2>&1 | tee said | grep -F '` + shown + `' && ! grep -e '^< X-Evil' -e on-call said`)
		hook.next().reply(http.StatusOK, fmt.Sprintf(given, try.decision))
		b.finishes(wait)
		if try.decision == approvals.Deny {
			b.succeeds("curl -sS " + host.Name + ` | grep -F '` + shown + `é'`)
		}
		host.WantUntouched()
	}
	t.Log("a reason that is too long, or no string, spoils no answer")
	host := testnet.NewHost(t).Web()
	wait := b.begin("curl -sS " + host.Name + ` | grep -E '"x{297}\.\.\."\. To allow it'`)
	hook.next().reply(http.StatusOK, `{"decision": "deny", "reason": "`+strings.Repeat("x", 60000)+`"}`)
	b.finishes(wait)
	wait = b.begin(proxied + testnet.NewHost(t).Web().Name)
	hook.next().reply(http.StatusOK, `{"reason": {"code": 1}, "decision": "once", "approver": 7}`)
	b.finishes(wait)
	b.end().WantStderr(`the approver said: "` + shown).WantAbsent("\x1b")
	contains(t, u.ReadFile("~/report.json"), `"Use the X-Evil`)
	contains(t, u.ReadFile(u.AuditLog), `"approver":"webhook:on-call","explanation":"Use the X-Evil`)
	u.Run("log").WantStdout(`by webhook:on-call  "Use the X-Evil`, "approved  by webhook")

	t.Log("a command")
	s := startServe(t, u, anyPort)
	s.questions()
	refused := u.Start("run", "-c", "git reset --hard")
	testkit.Eventually(t, "the question", func() bool { return len(s.questions()) == 1 })
	u.Run("approvals", "answer", s.questions()[0].ID, "deny", "--reason", "Commit first").WantStatus(0)
	refused.Wait().WantStatus(126).WantStderr(`declined it, and said: "Commit first"`)
	contains(t, s.call(200, "GET", "/v1/activity", ""), `"approver":"cli","explanation":"Commit first"`)
	u.Run("approvals", "--reason", "why").WantStatus(125).WantStderr("only with answer")
}

type answerList struct{ Answers []approvals.Remembered }

func TestWithdrawingAnAnswer(t *testing.T) {
	t.Parallel()
	u, hook := newUser(t), startReceiver(t)
	tunnel := func(conn *net.TCPConn) {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", "the tunnel is open\n")
		testnet.Echo(conn)
	}
	host, denied := testnet.NewHost(t).TCP(7000, tunnel).TCP(7001, tunnel), testnet.NewHost(t).Web()
	b := startBox(t, u, "--name", "work", "--webhook", hook.url)
	answer := func(decision approvals.Answer) string {
		asked := hook.next()
		asked.answer(decision)
		return asked.ID
	}
	awaitTunnels := func(count int) {
		testkit.Eventually(t, "the tunnels", func() bool { return strings.Count(b.Stdout(), "the tunnel is open") == count })
	}
	wait := b.begin(proxied + denied.Name)
	denial := answer(approvals.Deny)
	wait()
	b.succeeds("curl -sNp " + host.Address(7001) + " & other=$!")
	other := answer(approvals.Run)
	awaitTunnels(1)
	wait = b.begin("curl -sNp " + host.Address(7000) + " & one=$!; curl -sN --noproxy '*' " + host.Address(7000) + "; wait $one; true")
	approval := answer(approvals.Run)
	awaitTunnels(3)

	t.Log("serve starts afterwards")
	u.Run("approvals", "answers").WantStatus(125).WantStderr("egressbox serve")
	s := startServe(t, u, anyPort)
	listed := func() (ids []string) {
		for _, kept := range decode[answerList](t, u.Run("approvals", "answers", "--json").WantStatus(0).Stdout).Answers {
			ids = append(ids, kept.ID)
		}
		return ids
	}
	testkit.Eventually(t, "the answers", func() bool { return slices.Equal(listed(), []string{denial, other, approval}) })
	u.Run("approvals", "answers").WantStatus(0).WantStdout(approval+"  run     "+host.Address(7000), denial+"  deny    "+denied.Name, "work", "webhook")

	t.Log("it closes what that answer opened, and no more")
	u.Run("approvals", "withdraw", approval).WantStatus(0)
	b.finishes(wait)
	testkit.Eventually(t, "the log to have the block", func() bool { return strings.Contains(u.Run("log", "--blocked").Stdout, host.Address(7000)) })
	b.succeeds("kill -0 $other")
	u.Run("approvals", "withdraw", approval).WantStatus(125).WantStderr("egressbox approvals answers")
	u.Run("approvals", "withdraw").WantStatus(125).WantStderr("one id")
	wait = b.begin("curl -fsSp " + host.Address(7000))
	again := answer(approvals.Deny)
	if wait() {
		t.Error("the withdrawn answer still allows")
	}

	t.Log("a denial")
	b.fails(captured + denied.Name)
	denied.WantUntouched()
	contains(t, s.call(200, "DELETE", "/v1/answers/"+denial, ""), denied.Name)
	wait = b.begin(captured + denied.Name)
	answer(approvals.Once)
	b.finishes(wait)
	testkit.Eventually(t, "what is left", func() bool { return slices.Equal(listed(), []string{other, again}) })
	b.end()
	u.Run("log", "--blocked").WantAbsent(host.Address(7001))
	u.Run("approvals", "answers").WantStatus(0).WantStdout("No running sandbox")
	s.call(404, "DELETE", "/v1/answers/"+other, "")
}

// payloads holds what was heard, by its kind.
type payloads struct {
	mu    sync.Mutex
	heard map[string][]string
}

func (p *payloads) add(kind, payload string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard[kind] = append(p.heard[kind], payload)
}

func (p *payloads) all() map[string][]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.heard)
}

func (p *payloads) await(t *testing.T, kind, text string) (payload string) {
	t.Helper()
	testkit.Eventually(t, kind+" with "+text, func() bool {
		heard := p.all()[kind]
		i := slices.IndexFunc(heard, func(each string) bool { return strings.Contains(each, text) })
		if i >= 0 {
			payload = heard[i]
		}
		return i >= 0
	})
	return payload
}

func (s *serve) follow(query string) *payloads {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+"/v1/events"+query, nil)
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(s.t, err)
	s.t.Cleanup(func() { response.Body.Close() })
	events := &payloads{heard: map[string][]string{}}
	go func() {
		var name string
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if field, value, _ := strings.Cut(lines.Text(), ": "); field == "event" {
				name = value
			} else if field == "data" {
				events.add(name, value)
			}
		}
	}()
	events.await(s.t, "ready", "")
	return events
}

func TestAListenerIsNoApprover(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	s := startServe(t, u, anyPort)
	events := s.follow("?approver=false")
	s.call(200, "GET", "/v1/approvals?approver=false", "")
	s.call(200, "GET", "/v1/answers", "")
	for _, query := range []string{"approver=no", "approver", "approver=false&approver=true"} {
		contains(t, s.call(400, "GET", "/v1/events?"+query, ""), "approver=false")
	}
	u.Run("run", "--", "curl", "-fsS", host.Name).WantFailure().WantStderr("(not_listed)")
	u.Run("run", "-c", "git reset --hard").WantStatus(126).WantStderr("needs an approver")
	events.await(t, "decision", host.Name)
	host.WantUntouched()

	s.follow("")
	run := u.Start("run", "--", "curl", "-fsS", host.Name)
	s.answer(decode[approvals.Question](t, events.await(t, "question", host.Name)).ID, approvals.Once)
	run.Wait().WantStatus(0)
}

// startDeferrer replies 202 to each question, and asks to hear of its end unless it is about port 81.
func startDeferrer(t *testing.T) (url string, posts *payloads) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	posts = &payloads{heard: map[string][]string{}}
	var ids sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var message struct {
			Type string
			Data struct{ Port int }
		}
		_, isRepeat := ids.LoadOrStore(r.Header.Get("Webhook-Id"), true)
		if err := verifier.Verify(body, r.Header); err != nil || isRepeat || json.Unmarshal(body, &message) != nil {
			t.Errorf("%v: %v %s", err, r.Header, body)
		}
		defer posts.add(message.Type, string(body))
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, `{"notifyClosed": %t}`, message.Data.Port != 81)
		_ = http.NewResponseController(w).Flush()
	}))
	t.Cleanup(server.Close)
	return server.URL, posts
}

func TestTheWebhookHearsOfEachEndAndAllIsAsDescribed(t *testing.T) {
	t.Parallel()
	url, posts := startDeferrer(t)
	u := newUser(t).WithEnv("EGRESSBOX_WEBHOOK_SECRET=" + secret)
	s := startServe(t, u, anyPort)
	events := s.follow("?approver=false")
	idOf := func(subject string) string {
		return decode[struct{ Data approvals.Question }](t, posts.await(t, "approval.requested", subject)).Data.ID
	}
	wantEnd := func(id, rest string) {
		t.Helper()
		contains(t, posts.await(t, "approval.closed", id), `"outcome":`+rest)
	}
	answered, saved, left, unasked := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t), testnet.NewHost(t)
	b := startBox(t, u, "--name", "work", "--webhook", url)

	wait := b.begin(captured + answered.Name)
	id := idOf(answered.Name)
	s.call(200, "POST", "/v1/approvals/"+id, `{"decision": "run", "reason": "Ours", "approver": "on-call"}`)
	b.finishes(wait)
	wantEnd(id, `"answered","decision":"run","reason":"Ours","approver":"api:on-call"`)
	events.await(t, "answer", `"reason":"Ours","approver":"api:on-call"`)
	answers := s.call(200, "GET", "/v1/answers", "")
	contains(t, answers, id)
	s.call(200, "DELETE", "/v1/answers/"+id, "")
	events.await(t, "withdrawn", id)

	wait = b.begin(proxied + saved.Name)
	id = idOf(saved.Name)
	u.Run("allow", saved.Name).WantStatus(0)
	b.finishes(wait)
	wantEnd(id, `"superseded"`)

	b.succeeds(proxied + left.Name + " & " + proxied + unasked.Address(81) + " & true")
	id, silent := idOf(left.Name), idOf(unasked.Name)
	b.end()
	wantEnd(id, `"cancelled"`)

	u.WriteSettings(`{"approvals": {"timeout": "1s"}}`)
	u.Run("run", "--webhook", url, "-c", "git reset --hard").WantStatus(126)
	wantEnd(idOf("git reset"), `"expired"`)
	if ends := posts.all()["approval.closed"]; len(ends) != 4 || strings.Contains(strings.Join(ends, ""), silent) {
		t.Errorf("want one end for each question that opted in: %s", ends)
	}

	api := apischema.Read(t, s.call(200, "GET", "/v1/openapi.json", ""))
	api.CheckResponse(t, "GET", "/v1/answers", 200, "application/json", answers)
	for _, side := range []struct {
		*payloads
		kinds int
		check func(testing.TB, string, string)
	}{{posts, len(api.Webhooks), api.CheckWebhook}, {events, len(api.Components.Schemas["Event"].OneOf), api.CheckEvent}} {
		heard := side.all()
		if len(heard) != side.kinds {
			t.Errorf("%d kinds are described, and these came: %v", side.kinds, slices.Sorted(maps.Keys(heard)))
		}
		for kind, all := range heard {
			for _, payload := range all {
				side.check(t, kind, payload)
			}
		}
	}
}

func TestTheLogSaysWhoAnsweredAboutACommand(t *testing.T) {
	t.Parallel()
	u, hook := newUser(t), startReceiver(t)
	u.WriteSettings(fmt.Sprintf(`{"approvals": {"webhook": {"url": %q}}, "commands": {"rules": [{"prefix": ["echo", "deploy"], "decision": "ask"}]}}`, hook.url))
	run := u.Start("run", "--fail-on-block", "-c", "echo deploy hunter2")
	hook.next().reply(200, `{"decision": "once", "approver": "ada"}`)
	run.Wait().WantStatus(0)
	run = u.Start("run", "-c", "curl -s needed.test; true")
	hook.next().reply(500, "")
	run.Wait().WantStatus(0)
	run = u.Start("run", "-c", "rm -rf ~/hunter2")
	hook.next().reply(200, `{"decision": "deny", "approver": "bo", "reason": "not that"}`)
	run.Wait().WantStatus(126)

	contains(t, u.Run("log").WantStatus(0).WantAbsent("hunter2").Stdout,
		"allowed   command      -  approved  rule echo deploy  by webhook:ada", `blocked   command      -  declined  by webhook:bo  "not that"  (recursive_rm)`)
	u.Run("log", "--suggest").WantStatus(0).WantStdout("needed.test").WantAbsent("left out")
	u.Run("log", "--suggest", "--since", "1h").WantStatus(0).WantStdout("needed.test").WantAbsent("left out")
	if metrics := startServe(t, u, anyPort).metrics(); strings.Contains(metrics, `via="command"`) || !strings.Contains(metrics, "needed.test") {
		t.Errorf("serve counts:\n%s", metrics)
	}
}
