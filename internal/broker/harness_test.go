package broker_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/broker/forgetest"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testneed"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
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
	home     string

	mu        sync.Mutex
	approving bool
	questions []approvals.Question
	events    []policy.Event
}

func newBench(t *testing.T, settings *config.Settings, upstream http.Handler) *bench {
	t.Helper()
	b := &bench{t: t, upstream: loopbackTo(t, upstream), home: t.TempDir()}
	var err error
	b.Broker, err = broker.New(t.Context(), broker.Options{
		Settings:  settings,
		Remotes:   []string{"git@github.com:Acme/App.git", "https://github.com/upstream/private", "ssh://git@forge.example:2222/team/app.git"},
		Environ:   []string{"HOST_TOKEN=" + forgetest.Token},
		Transport: b.upstream, Confirm: b.confirm, Report: b.report,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	front := "http://" + b.serveFront()
	b.environ = b.Environ([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + b.home, "HTTPS_PROXY=" + front, "https_proxy=" + front, "http_proxy=" + front,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GH_NO_UPDATE_NOTIFIER=1", "GIT_CONFIG_COUNT=2",
		"GIT_CONFIG_KEY_0=user.name", "GIT_CONFIG_VALUE_0=Test", "GIT_CONFIG_KEY_1=user.email", "GIT_CONFIG_VALUE_1=test@example.com",
	}, writeFile(t, filepath.Join(t.TempDir(), "bundle.pem"), string(b.Bundle())))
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

func (b *bench) report(event policy.Event) {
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

func (b *bench) getenv(name string) string {
	i := slices.IndexFunc(b.environ, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	return b.environ[i][len(name)+1:]
}

func (b *bench) roundTrip(r *http.Request) (*http.Response, error) {
	return b.RoundTrip(r, must(policy.ParseTarget(r.URL.Host, 443)), policy.ViaConnect, nil)
}

// RoundTrip puts the bench's upstream in place of the network.
func (b *bench) RoundTrip(r *http.Request, target policy.Target, via policy.Via, _ http.RoundTripper) (*http.Response, error) {
	return b.Broker.RoundTrip(r, target, via, b.upstream)
}

// serveFront starts the proxy. Whatever is not intercepted ends at a dead end on loopback.
func (b *bench) serveFront() string {
	deadEnd := httptest.NewServer(http.NotFoundHandler())
	b.t.Cleanup(deadEnd.Close)
	front := proxy.New(proxy.Options{
		Decider:     policy.Compile(policy.Settings{Allow: hosts("github.com", "api.github.com")}),
		Upstream:    func(policy.Target) *url.URL { return must(url.Parse(deadEnd.URL)) },
		Interceptor: b,
	})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = front.Serve(listener) }()
	b.t.Cleanup(func() { front.Close() })
	return listener.Addr().String()
}

// run runs a real client in the home folder, with the sandbox's environment.
func (b *bench) run(program string, args ...string) (output string, ok bool) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, testneed.Program(b.t, program, strings.Replace(program, "node", "nodejs", 1)), args...)
	command.Dir, command.Env = b.home, b.environ
	text, err := command.CombinedOutput()
	return string(text), err == nil
}

func (b *bench) succeeds(program string, args ...string) string {
	b.t.Helper()
	output, ok := b.run(program, args...)
	if !ok {
		b.t.Fatalf("%s %q failed:\n%s", program, args, output)
	}
	return output
}

func (b *bench) fails(want, program string, args ...string) {
	b.t.Helper()
	if output, ok := b.run(program, args...); ok || !strings.Contains(output, want) {
		b.t.Fatalf("%s %q: succeeded = %v, want a failure with %q:\n%s", program, args, ok, want, output)
	}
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
