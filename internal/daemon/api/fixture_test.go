package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

// memoryRules stands in for the settings file.
type memoryRules struct {
	mu    sync.Mutex
	rules []Rule
	err   error
}

func (m *memoryRules) List() ([]Rule, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.rules), nil
}

func (m *memoryRules) add(rule Rule) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.rules = append(m.rules, rule)
	}
	return m.err
}

func (m *memoryRules) failWith(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

func (m *memoryRules) Allow(rule policy.Rule, project string) (bool, error) {
	return true, m.add(Rule{Rule: rule.String(), Decision: Allow, Project: project})
}

func (m *memoryRules) Deny(rule policy.Rule, project string) (bool, error) {
	return true, m.add(Rule{Rule: rule.String(), Decision: Deny, Project: project})
}

func (m *memoryRules) CheckAllow(policy.Rule, string) error { return nil }

func (m *memoryRules) Rejudge(blocks []Block) (verdicts []policy.Verdict) {
	for _, block := range blocks {
		if block.Reason != policy.ReasonDenylist {
			block.Decision = policy.Deferred
		}
		verdicts = append(verdicts, block.Verdict)
	}
	return verdicts
}

func (m *memoryRules) Forget(rule policy.Rule, project string, lists []Effect) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := len(m.rules)
	m.rules = slices.DeleteFunc(m.rules, func(r Rule) bool {
		return r.Rule == rule.String() && r.Project == project && slices.Contains(lists, r.Decision)
	})
	return len(m.rules) < before, nil
}

type fixture struct {
	*Server
	t     *testing.T
	rules *memoryRules
}

func testOptions(stateDir, address string) Options {
	return Options{
		StateDir: stateDir, Listen: address, Version: "1.2.3", Rules: &memoryRules{},
		Backend: Backend{Name: "bwrap", Usable: true},
	}
}

func start(t *testing.T) *fixture { return startWith(t, testOptions(t.TempDir(), "127.0.0.1:0")) }

func startWith(t *testing.T, options Options) *fixture {
	t.Helper()
	s, err := Start(options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return &fixture{Server: s, t: t, rules: options.Rules.(*memoryRules)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open sends a request with the token. Headers come in pairs, and replace the defaults.
func (f *fixture) open(method, path, body string, headers ...string) *http.Response {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), method, f.URL()+path, strings.NewReader(body))
	must(f.t, err)
	request.Header.Set("Authorization", "Bearer "+f.credentials.token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(f.t, err)
	f.t.Cleanup(func() { response.Body.Close() })
	return response
}

// expect also holds the reply against the OpenAPI description.
func (f *fixture) expect(status int, method, path, body string, headers ...string) string {
	f.t.Helper()
	response := f.open(method, path, body, headers...)
	content, err := io.ReadAll(response.Body)
	must(f.t, err)
	if response.StatusCode != status {
		f.t.Fatalf("%s %s %q: got %d %s, want %d", method, path, headers, response.StatusCode, content, status)
	}
	if len(response.Cookies()) > 0 || strings.Contains(string(content), f.credentials.token) {
		f.t.Errorf("%s %s gives away a cookie or the token", method, path)
	}
	readDescription(f.t).CheckResponse(f.t, method, response.Request.URL.Path, status, response.Header.Get("Content-Type"), string(content))
	return string(content)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

type testRun struct {
	*runlink.Client
	f       *fixture
	sandbox approvals.Sandbox
}

func (f *fixture) join(name string, command ...string) *testRun {
	return f.joinAs(approvals.Sandbox{ID: "run-" + name, Name: name, Project: "/home/dev/shop", Command: command})
}

func (f *fixture) joinAs(sandbox approvals.Sandbox) *testRun {
	run := &testRun{Client: runlink.Join(f.options.StateDir, sandbox), f: f, sandbox: sandbox}
	f.t.Cleanup(run.Close)
	return run
}

func parseTarget(t testing.TB, text string) policy.Target {
	t.Helper()
	target, err := policy.ParseTarget(text, 0)
	must(t, err)
	return target
}

func (r *testRun) decide(target string, decision policy.Decision, reason policy.Reason, times int) {
	parsed := parseTarget(r.f.t, target)
	event := policy.Event{Time: time.Now(), Run: r.sandbox.ID, Via: policy.ViaConnect, Host: parsed.Host, Port: parsed.Port}
	event.Decision, event.Reason = decision, reason
	if parsed.Port == 0 {
		event.Via = policy.ViaDNS
	}
	for range times {
		r.Record(event)
	}
}

func networkQuestion(t *testing.T, id, text string) approvals.Question {
	target := parseTarget(t, text)
	return approvals.Question{ID: id, Kind: approvals.KindNetwork, Host: target.Host, Port: target.Port, Rule: policy.RuleFor(target).String()}
}

// ask returns once serve lists the question. Settling it returns result, and sends the answer on the channel.
func (r *testRun) ask(question approvals.Question, result error) <-chan approvals.Answer {
	question.Sandbox = r.sandbox
	if question.ExpiresAt.IsZero() {
		question.ExpiresAt = time.Now().Add(time.Minute)
	}
	answers := make(chan approvals.Answer, 1)
	ctx, end := context.WithCancel(r.f.t.Context())
	go func() {
		_ = r.Present(ctx, question, func(answer approvals.Answer) error {
			defer end()
			answers <- answer
			r.Settled(approvals.Outcome{Question: question, Answer: answer, Waited: time.Second})
			return result
		})
	}()
	testkit.Eventually(r.f.t, "the question to be listed", func() bool {
		return slices.ContainsFunc(r.f.hub.Questions(), func(q approvals.Question) bool { return q.ID == question.ID })
	})
	return answers
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}
