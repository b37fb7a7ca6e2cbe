package api

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

func TestEachAnswerReachesTheRun(t *testing.T) {
	f := start(t)
	run := f.join("web", "npm", "install")
	for _, answer := range []approvals.Answer{approvals.Once, approvals.Run, approvals.Save, approvals.SaveProject, approvals.Deny, approvals.SaveDeny} {
		id, body := "q-"+string(answer), fmt.Sprintf(`{"decision": %q}`, answer)
		answers := run.ask(networkQuestion(t, id, "example.com:443"), nil)
		contains(t, f.expect(200, "GET", "/v1/approvals", ""), id, `"rule":"example.com"`, `"command":["npm","install"]`)
		f.expect(200, "POST", "/v1/approvals/"+id, body)
		if len(answers) != 1 || <-answers != answer {
			t.Errorf("200 came before %s was in force", answer)
		}
		contains(t, f.expect(200, "GET", "/v1/approvals", ""), `{"approvals":[]}`)
		f.expect(409, "POST", "/v1/approvals/"+id, body)
	}
	f.expect(404, "POST", "/v1/approvals/never-asked", `{"decision": "once"}`)
	run.Close()
	contains(t, f.expect(200, "GET", "/metrics", ""), `egressbox_approvals_total{decision="save-project",kind="network"} 1`, "egressbox_approvals_pending 0")
}

func TestBadAnswersSettleNothing(t *testing.T) {
	f := start(t)
	answers := f.join("agent").ask(approvals.Question{ID: "q", Kind: approvals.KindCommand, Command: "make", Dangers: []string{"x"}}, nil)
	for _, body := range []string{"", "once", "null", "[]", "{}", `{"decision": 1}`, `{"decision": "yes"}`, `{"decision": "save"}`, `{"decision": "once", "x": 1}`, `{"decision": "once"} {}`} {
		f.expect(400, "POST", "/v1/approvals/q", body)
	}
	f.expect(413, "POST", "/v1/approvals/q", `{"decision": "once"}`+strings.Repeat(" ", maxBodySize))
	f.expect(401, "POST", "/v1/approvals/q", `{"decision": "once"}`, "Authorization", "Bearer wrong")
	f.expect(403, "POST", "/v1/approvals/q", `{"decision": "once"}`, "Origin", "http://example.com")
	f.expect(405, "GET", "/v1/approvals/q", "")
	f.expect(404, "GET", "/v2/approvals", "")
	if len(answers) > 0 {
		t.Fatalf("settled with %s", <-answers)
	}
	f.expect(200, "POST", "/v1/approvals/q", `{"decision": "once"}`)
}

func TestAnswerThatWasNotSavedIsNoSuccess(t *testing.T) {
	f := start(t)
	f.join("web").ask(networkQuestion(t, "q", "example.com:443"), fmt.Errorf("%w: the disk is full", approvals.ErrNotSaved))
	contains(t, f.expect(500, "POST", "/v1/approvals/q", `{"decision": "save"}`), "holds for this run", "the disk is full")
}

func nextEvent(t *testing.T, stream *bufio.Reader, name string) (data string) {
	t.Helper()
	for {
		line, err := stream.ReadString('\n')
		must(t, err)
		if line == "event: "+name+"\n" {
			data, err = stream.ReadString('\n')
			must(t, err)
			return strings.TrimPrefix(data, "data: ")
		}
	}
}

func TestEventStream(t *testing.T) {
	f := start(t)
	run := f.join("web\n\nevent: question\ndata: {}")
	run.ask(networkQuestion(t, "early", "example.com:443"), nil)
	if run.Connected() {
		t.Error("connected with nobody watching")
	}
	response := f.open("GET", "/v1/events", "")
	stream := bufio.NewReader(response.Body)
	api := readDescription(t)
	expectEvent := func(name, part string) {
		t.Helper()
		data := nextEvent(t, stream, name)
		contains(t, data, part)
		api.CheckEvent(t, name, data)
	}
	expectEvent("question", `"id":"early"`)
	nextEvent(t, stream, "ready")
	testkit.Eventually(t, "the open stream to connect serve", run.Connected)
	run.ask(networkQuestion(t, "late", "example.org:22"), nil)
	expectEvent("question", `"rule":"example.org:22"`)
	f.expect(200, "POST", "/v1/approvals/late", `{"decision": "run"}`)
	expectEvent("answer", `{"id":"late","decision":"run"}`)
	contains(t, nextEvent(t, stream, "closed"), `"late"`)
	run.decide("example.org:22", policy.Allowed, policy.ReasonApproved, 1)
	expectEvent("decision", `"reason":"approved"`)
	response.Body.Close()
	testkit.Eventually(t, "the stream's end to disconnect serve", func() bool { return !run.Connected() })
}

func TestReadingTheListConnectsForThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed := newFeed()
		before := feed.Connected()
		feed.noteListRead()
		time.Sleep(29 * time.Second)
		during := feed.Connected()
		time.Sleep(2 * time.Second)
		if before || !during || feed.Connected() {
			t.Errorf("connected before %v, during %v, after %v", before, during, feed.Connected())
		}
	})
}

func TestSlowReaderMissesDecisionsButNeverAQuestion(t *testing.T) {
	feed := newFeed()
	stream, _ := feed.subscribe(true)
	for range 2 * streamBacklog {
		feed.Decided(approvals.Sandbox{}, runlink.Decision{Count: 1})
	}
	feed.Asked(approvals.Question{ID: "q"})
	if len(stream) != streamBacklog/2+1 || !feed.Connected() {
		t.Fatalf("%d events wait", len(stream))
	}
	for range streamBacklog {
		feed.Asked(approvals.Question{ID: "q"})
	}
	if feed.Connected() {
		t.Error("a reader that missed a question was not cut off")
	}
}

func TestRules(t *testing.T) {
	f := start(t)
	project := t.TempDir()
	contains(t, f.expect(200, "GET", "/v1/rules", ""), `{"rules":[]}`)
	contains(t, f.expect(200, "POST", "/v1/rules", `{"rule": " https://Example.COM/ ", "decision": "allow"}`), `"rule":"example.com"`)
	f.expect(200, "POST", "/v1/rules", fmt.Sprintf(`{"rule": "*", "decision": "deny", "project": %q}`, project))
	for _, body := range []string{`{"rule": "*", "decision": "allow"}`, `{"rule": "*.com", "decision": "allow"}`, `{"rule": "a.test"}`, `{"decision": "deny"}`, `{"rule": "a.test", "decision": "allow", "project": "shop"}`} {
		f.expect(400, "POST", "/v1/rules", body)
	}
	f.expect(400, "POST", "/v1/rules?project=x", `{"rule": "a.test", "decision": "allow"}`)
	for query, want := range map[string]int{"": 2, project: 2, t.TempDir(): 1} {
		if got := decode[map[string][]Rule](t, f.expect(200, "GET", "/v1/rules?project="+url.QueryEscape(query), ""))["rules"]; len(got) != want {
			t.Errorf("project %q has %v", query, got)
		}
	}
	f.expect(400, "DELETE", "/v1/rules", "")
	f.expect(400, "DELETE", "/v1/rules?rule=example.com&projcet=x", "")
	f.expect(404, "DELETE", "/v1/rules?rule=*", "")
	f.expect(400, "DELETE", "/v1/rules?rule=example.com&decision=", "")
	f.expect(404, "DELETE", "/v1/rules?rule=example.com&decision=deny", "")
	f.expect(200, "DELETE", "/v1/rules?rule=example.com&decision=allow", "")
	f.expect(200, "DELETE", "/v1/rules?rule=*&project="+url.QueryEscape(project), "")
	f.rules.failWith(fmt.Errorf("%w: strictAllowlist is set", ErrRefused))
	contains(t, f.expect(409, "POST", "/v1/rules", `{"rule": "a.test", "decision": "allow"}`), "strictAllowlist")
	f.rules.failWith(errors.New("read-only file system"))
	contains(t, f.expect(500, "POST", "/v1/rules", `{"rule": "a.test", "decision": "allow"}`), "read-only")
}

func TestSandboxesAndActivity(t *testing.T) {
	f := start(t)
	run := f.join("web", "npm", "ci")
	run.decide("example.com:443", policy.Allowed, policy.ReasonAllowlist, 5)
	run.decide("example.org:22", policy.Blocked, policy.ReasonNotListed, 3)
	run.decide("example.net", policy.Blocked, policy.ReasonDenylist, 2)
	run.Transferred(10, 20)
	testkit.Eventually(t, "the run's counts", func() bool {
		return strings.Contains(f.expect(200, "GET", "/v1/sandboxes", ""), `"allowed":5,"blocked":5,"sentBytes":10,"receivedBytes":20`)
	})
	report := decode[activityReport](t, f.expect(200, "GET", "/v1/activity", ""))
	if top := report.Blocked; len(top) != 2 || top[0].Rule != "example.org:22" || top[0].Count != 3 || !top[0].Allowable || top[1].Allowable {
		t.Errorf("most blocked: %+v", top)
	}
	if last := report.Minutes[chartMinutes-2:]; last[0].Blocked+last[1].Blocked != 5 {
		t.Errorf("the last minutes: %+v", last)
	}
	run.Judged(runlink.Command{Time: time.Now(), Command: strings.Repeat("x", 1<<20), Decision: policy.Blocked, Reason: policy.ReasonDeclined})
	run.Close()
	contains(t, f.expect(200, "GET", "/v1/sandboxes", ""), `{"sandboxes":[]}`)
	contains(t, f.expect(200, "GET", "/v1/activity?limit=1", ""), `x…","decision":"blocked"`, `"command":["npm","ci"]`, `"now":{"decision":"deferred"`, `}}],"blockedTotal":2`)
	contains(t, f.expect(200, "GET", "/v1/activity?find=+.NET", ""), `"blocked":[{"host":"example.net"`, `"blockedTotal":1`)
	f.expect(400, "GET", "/v1/activity?limit=-1", "")
}

func TestClient(t *testing.T) {
	if _, err := Find(t.TempDir()); !errors.Is(err, runlink.ErrNoServe) {
		t.Errorf("with no serve: %v", err)
	}
	f := start(t)
	run := f.join("we\x1b[2Jb", "sh", "-c", "a\nb")
	connection := networkQuestion(t, "q1", "example.com:8443")
	connection.Program = &policy.Process{Command: []string{"cu\x1brl", "-s"}, Parents: [][]string{{"npm install"}}}
	answers := run.ask(connection, nil)
	run.ask(approvals.Question{ID: "q2", Kind: approvals.KindCommand, Command: "rm -rf x\r\x1b[Kls", Dangers: []string{"recursive_rm"}, Detail: "deletes files"}, nil)
	client, err := Find(f.options.StateDir)
	must(t, err)
	questions, err := client.Questions(t.Context())
	must(t, err)
	testkit.Eventually(t, "listing to count as being connected", run.Connected)
	var text, asJSON strings.Builder
	must(t, errors.Join(PrintQuestions(&text, questions, false), PrintQuestions(&asJSON, questions, true)))
	contains(t, text.String(), "example.com:8443", `rm -rf x\r\x1b[Kls`, "DANGER     deletes files", "answer q2 once|deny", `program    "cu\x1brl" -s, from npm install`)
	if strings.Contains(text.String(), "recursive_rm") || strings.ContainsAny(text.String(), "\x1b\r") || asJSON.String() != f.expect(200, "GET", "/v1/approvals", "") {
		t.Errorf("printed %q and %q", text.String(), asJSON.String())
	}
	must(t, client.Answer(t.Context(), "q1", approvals.Reply{Answer: approvals.Run}))
	if answer := <-answers; answer != approvals.Run {
		t.Errorf("the run got %s", answer)
	}
	contains(t, fmt.Sprint(client.Answer(t.Context(), "q1", approvals.Reply{Answer: approvals.Run})), "already settled")
	contains(t, fmt.Sprint(client.Answer(t.Context(), "q2", approvals.Reply{Answer: "maybe"})), "must be once, run")
	address, err := client.SignInLink(t.Context())
	must(t, err)
	contains(t, address, f.URL()+"/#code=")
}

func TestJSONCannotActOnATerminal(t *testing.T) {
	const hostile = "\u009b2J\x7f\u202e\U000e0041é"
	var out strings.Builder
	must(t, PrintQuestions(&out, []approvals.Question{{Command: hostile}}, true))
	if strings.ContainsAny(out.String(), "\u009b\x7f\u202e\U000e0041") || decode[questionList](t, out.String()).Approvals[0].Command != hostile {
		t.Errorf("printed %q", out.String())
	}
}

func TestHealthTellsTheBackEndsState(t *testing.T) {
	contains(t, start(t).expect(http.StatusOK, "GET", "/healthz", "", "Authorization", ""), `"status":"ok"`, `"name":"bwrap"`)
	options := testOptions(t.TempDir(), "127.0.0.1:0")
	options.Backend = Backend{Name: "bwrap", Detail: "not installed"}
	contains(t, startWith(t, options).expect(http.StatusOK, "GET", "/healthz", ""), `"status":"degraded"`, "not installed")
}
