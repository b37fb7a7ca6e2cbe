//go:build linux

// Package approvals_test holds questions, saved rules, serve and the log to their promises, with the real binary.
package approvals_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

const (
	patience   = time.Minute
	stateDir   = "~/.local/state/egressbox"
	repository = "../../"
	secret     = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

	proxied  = "curl -fsS -o /dev/null "
	captured = proxied + "--noproxy '*' "
)

func newUser(t *testing.T) *testnet.User {
	testneed.Program(t, "curl", "curl")
	return testnet.NewUser(t, testnet.Ordinary)
}

// together runs the cases at once, whatever -parallel says, since they mostly wait.
func together(t *testing.T, cases map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range cases {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.4000s", part, text)
		}
	}
}

// A box is a shell in a sandbox, which takes one command at a time.
type box struct {
	*testnet.Process
	t     *testing.T
	steps int
}

func startBox(t *testing.T, u *testnet.User, flags ...string) *box {
	t.Helper()
	b := &box{t: t, Process: u.Start(append(append([]string{"run"}, flags...), "--", "sh")...)}
	b.succeeds("true")
	return b
}

// begin returns a function that waits for the command, and reports whether it succeeded.
func (b *box) begin(command string) func() bool {
	b.steps++
	mark := fmt.Sprintf("step %d: ", b.steps)
	fmt.Fprintf(b.Stdin, "{ %s; } </dev/null; echo \"%s$?.\"\n", command, mark)
	return func() bool { return strings.HasSuffix(b.WaitFor(mark), mark+"0.") }
}

func (b *box) succeeds(command string) {
	b.t.Helper()
	b.finishes(b.begin(command))
}

func (b *box) finishes(wait func() bool) {
	b.t.Helper()
	if !wait() {
		b.t.Fatalf("step %d failed:\n%s", b.steps, b.Stderr())
	}
}

func (b *box) fails(command string) {
	b.t.Helper()
	if b.begin(command)() {
		b.t.Fatalf("%s succeeded:\n%s%s", command, b.Stdout(), b.Stderr())
	}
}

func (b *box) end() testnet.Result {
	b.t.Helper()
	b.Stdin.Close()
	return b.Wait().WantStatus(0)
}

// A receiver holds each question that is posted to it until the test replies.
type receiver struct {
	t     *testing.T
	url   string
	posts chan post
}

type post struct {
	approvals.Question
	replies chan http.HandlerFunc
}

func startReceiver(t *testing.T) *receiver {
	r := &receiver{t: t, posts: make(chan post, 64)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var body struct {
			approvals.Question                     // from a reviewer
			Data               *approvals.Question // from the webhook
		}
		content, _ := io.ReadAll(request.Body)
		if err := json.Unmarshal(content, &body); err != nil {
			t.Errorf("%v: %s", err, content)
		}
		asked := post{body.Question, make(chan http.HandlerFunc, 1)}
		if body.Data != nil {
			asked.Question = *body.Data
		}
		r.posts <- asked
		select {
		case reply := <-asked.replies:
			reply(w, request)
		case <-request.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) next() post {
	r.t.Helper()
	select {
	case asked := <-r.posts:
		return asked
	case <-time.After(patience):
		r.t.Fatal("no question came")
		return post{}
	}
}

func (r *receiver) wantNoMore() {
	r.t.Helper()
	if len(r.posts) > 0 {
		r.t.Errorf("one question too many: %+v", (<-r.posts).Question)
	}
}

func (p post) reply(status int, body string) {
	p.replies <- func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func (p post) answer(decision approvals.Answer) { p.reply(http.StatusOK, decisionBody(decision)) }

func decisionBody(decision approvals.Answer) string { return fmt.Sprintf(`{"decision": %q}`, decision) }

// A serve is a running `egressbox serve`.
type serve struct {
	*testnet.Process
	t                *testing.T
	url, link, token string
}

const anyPort = "127.0.0.1:0"

func startServe(t *testing.T, u *testnet.User, address string) *serve {
	t.Helper()
	s := &serve{t: t, Process: u.Start("serve", "--listen", address)}
	s.WaitFor("; sign in at")
	s.link = strings.TrimSpace(u.Run("approvals", "link").WantStatus(0).Stdout)
	s.url, _, _ = strings.Cut(s.link, "/#")
	s.token = strings.TrimSpace(u.ReadFile(stateDir + "/token"))
	return s
}

func (s *serve) address() string { return strings.TrimPrefix(s.url, "http://") }

// call sends the token. Headers come in pairs, and replace the defaults.
func (s *serve) call(status int, method, path, body string, headers ...string) string {
	s.t.Helper()
	got, reply := fetch(method, s.url+path, body, append([]string{"Authorization", "Bearer " + s.token}, headers...)...)
	if got != status {
		s.t.Fatalf("%s %s: got %d %s, want %d", method, path, got, reply, status)
	}
	return reply
}

func (s *serve) metrics() string { return s.call(200, "GET", "/metrics", "", "Authorization", "") }

type questionList struct{ Approvals []approvals.Question }

// questions also makes serve count as connected.
func (s *serve) questions() []approvals.Question {
	return decode[questionList](s.t, s.call(200, "GET", "/v1/approvals", "")).Approvals
}

func (s *serve) answer(id string, decision approvals.Answer) {
	s.t.Helper()
	s.call(200, "POST", "/v1/approvals/"+id, decisionBody(decision))
}

func targetOf(question approvals.Question) string {
	return fmt.Sprintf("%s:%d", question.Host, question.Port)
}

// awaitQuestion returns the id of the question about target, once list has it.
func awaitQuestion(t *testing.T, list func() []approvals.Question, target string) (id string) {
	t.Helper()
	testkit.Eventually(t, "a question about "+target, func() bool {
		for _, question := range list() {
			if targetOf(question) == target {
				id = question.ID
			}
		}
		return id != ""
	})
	return id
}

// fetch returns status 0 if there is no reply.
func fetch(method, url, body string, headers ...string) (status int, reply string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}
