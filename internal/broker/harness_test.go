package broker_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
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
	return b.RoundTrip(r, must(policy.ParseTarget(r.URL.Host, 443)), policy.ViaConnect, b.upstream)
}

// serveFront starts a proxy whose every tunnel leads to the broker, and nowhere else.
func (b *bench) serveFront() string {
	inner := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "https", r.In.Host },
		Transport: roundTripFunc(b.roundTrip),
	})
	inner.EnableHTTP2 = true
	inner.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return b.Certificate(must(policy.ParseHost(hello.ServerName)))
	}}
	inner.StartTLS()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handling, hint := b.Handling(must(policy.ParseTarget(r.Host, 80))); handling != proxy.Intercept {
			http.Error(w, hint, http.StatusForbidden)
			return
		}
		server := must(net.Dial("tcp", inner.Listener.Addr().String()))
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); server.Close() }()
		_, _ = io.Copy(client, server)
		client.Close()
	}))
	b.t.Cleanup(front.Close)
	b.t.Cleanup(inner.Close)
	return front.Listener.Addr().String()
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
