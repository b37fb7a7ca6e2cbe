package broker_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit/forgetest"
	"github.com/egressbox/egressbox/policy"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func hosts(texts ...string) (rules []policy.Rule) {
	for _, text := range texts {
		rules = append(rules, must(policy.ParseDenyRule(text)))
	}
	return rules
}

func withToken(actions *config.Actions) *config.Settings {
	return &config.Settings{Actions: actions, Credentials: []config.Credential{
		{Env: "GH_TOKEN", Hosts: hosts("github.com", "api.github.com"), From: config.SecretSource{Env: "HOST_TOKEN"}},
	}}
}

func everything(choice config.Choice) *config.Actions {
	return &config.Actions{Push: choice, OpenPullRequest: choice, ReviewOrMerge: choice, Tracker: choice, OtherWrite: choice}
}

// loopbackTo returns a transport that takes every request to handler, whatever its host.
func loopbackTo(t *testing.T, handler http.Handler) http.RoundTripper {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Host, r.URL.Scheme, r.URL.Host = r.URL.Host, "http", server.Listener.Addr().String()
		return server.Client().Transport.RoundTrip(r)
	})
}

// A bench is a broker for the project acme/app, with an upstream behind it and an approver beside it.
type bench struct {
	*broker.Broker
	t        *testing.T
	upstream http.RoundTripper
	environ  []string

	mu        sync.Mutex
	approving bool
	questions []approvals.Question
	events    []policy.Event
}

func newBench(t *testing.T, settings *config.Settings, upstream http.Handler, adjust ...func(*broker.Options)) *bench {
	t.Helper()
	b := &bench{t: t, upstream: loopbackTo(t, upstream)}
	options := broker.Options{
		Settings:  settings,
		Remotes:   []string{"git@github.com:Acme/App.git", "https://github.com/upstream/private", "ssh://git@forge.example:2222/team/app.git"},
		Environ:   []string{"HOST_TOKEN=" + forgetest.Token},
		Transport: b.upstream, Confirm: b.confirm, Report: b.report, Notify: func(string) {},
	}
	for _, change := range adjust {
		change(&options)
	}
	var err error
	if b.Broker, err = broker.New(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	b.environ = b.Environ(nil, "/bundle")
	return b
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func (b *bench) confirm(_ context.Context, question approvals.Question) policy.Verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.questions = append(b.questions, question)
	if b.approving {
		return policy.Verdict{Decision: policy.Allowed, Reason: policy.ReasonApproved}
	}
	return policy.Block(policy.ReasonDeclined)
}

func (b *bench) report(event policy.Event, _ policy.Origin) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, event)
}

func (b *bench) approve(approving bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.approving = approving
}

// take returns what was asked and reported since it was last called.
func (b *bench) take() (questions []approvals.Question, events []policy.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	questions, events, b.questions, b.events = b.questions, b.events, nil, nil
	return questions, events
}

func (b *bench) placeholder() string {
	const prefix = "GH_TOKEN="
	i := slices.IndexFunc(b.environ, func(pair string) bool { return strings.HasPrefix(pair, prefix) })
	return b.environ[i][len(prefix):]
}

func (b *bench) roundTrip(r *http.Request) (*http.Response, error) {
	return b.RoundTrip(r, must(policy.ParseTarget(r.URL.Host, 443)), policy.ViaConnect, b.upstream)
}

// send hands the broker one request, "METHOD URL", with headers as "Name: value".
func (b *bench) send(line, body string, headers ...string) (*http.Response, string) {
	b.t.Helper()
	method, address, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(b.t.Context(), method, address, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response := must(b.roundTrip(request))
	defer response.Body.Close()
	return response, string(must(io.ReadAll(response.Body)))
}
