package broker_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit/forgetest"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestSwapping(t *testing.T) {
	var seen atomic.Pointer[http.Header]
	b := newBench(t, withToken(everything(config.Allow)), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Store(&r.Header)
		w.Header().Set("Location", fmt.Sprint(r.Header))
		w.Header().Set("Trailer", "Echo")
		fmt.Fprint(w, r.Header)
		w.Header().Set("Echo", fmt.Sprint(r.Header))
	}))
	inside, outside := b.placeholder(), forgetest.Token
	for _, c := range []struct{ url, name, sent, want string }{
		{"https://api.github.com/", "Authorization", "Bearer " + inside, "Bearer " + outside},
		{"https://api.github.com/", "Authorization", basic("me:" + inside), basic("me:" + outside)},
		{"https://api.github.com/", "Authorization", basic(inside + ":"), basic(outside + ":")},
		{"https://api.github.com/", "X-Api-Key", inside, outside},
		{"https://api.github.com/", "Private-Token", inside, outside},
		{"https://api.github.com/", "User-Agent", inside, inside},
		{"https://api.github.com/", "Idempotency-Key", inside, inside},
		{"https://api.github.com/", "X-Api-Key", "a" + inside, "a" + inside},
		{"http://api.github.com/", "X-Api-Key", inside, inside},
		{"https://gist.github.com/", "X-Api-Key", inside, inside},
	} {
		response, body := b.send("GET "+c.url, "", c.name+": "+c.sent)
		if got := seen.Load().Get(c.name); got != c.want {
			t.Errorf("%s %s: the server saw %q, want %q", c.url, c.name, got, c.want)
		}
		returned := fmt.Sprint(response.Header, body, response.Trailer, response.Request.Header)
		if c.want != c.sent && (strings.Contains(returned, c.want) || !strings.Contains(body, "********")) {
			t.Errorf("%s %s: the secret came back: %s", c.url, c.name, returned)
		}
	}
	seen.Store(nil)
	if response, _ := b.send("TRACE https://api.github.com/", "", "X-Api-Key: "+inside); response.StatusCode != http.StatusForbidden || seen.Load() != nil {
		t.Errorf("TRACE got status %d", response.StatusCode)
	}
}

func TestHandling(t *testing.T) {
	withActions := newBench(t, withToken(nil), http.NotFoundHandler())
	settings := withToken(nil)
	settings.Credentials[0].Hosts = hosts("api.example:443")
	withoutActions := newBench(t, settings, http.NotFoundHandler())
	for target, want := range map[string][2]proxy.Handling{
		"github.com:443":          {proxy.Intercept, proxy.Tunnel},
		"github.com:8022":         {proxy.Intercept, proxy.Tunnel},
		"codeload.github.com:443": {proxy.Intercept, proxy.Tunnel},
		"github.com:22":           {proxy.Refuse, proxy.Tunnel},
		"github.com:9418":         {proxy.Refuse, proxy.Tunnel},
		"ssh.github.com:443":      {proxy.Refuse, proxy.Tunnel},
		"forge.example:2222":      {proxy.Refuse, proxy.Tunnel},
		"forge.example:443":       {proxy.Intercept, proxy.Tunnel},
		"api.example:443":         {proxy.Tunnel, proxy.Intercept},
		"api.example:22":          {proxy.Tunnel, proxy.Tunnel},
	} {
		for i, b := range []*bench{withActions, withoutActions} {
			if got, hint := b.Handling(must(policy.ParseTarget(target, 0))); got != want[i] || got == proxy.Refuse && !strings.Contains(hint, "HTTPS") {
				t.Errorf("%s, bench %d: got %v (%q), want %v", target, i, got, hint, want[i])
			}
		}
	}
}

func TestNeeded(t *testing.T) {
	if broker.Needed(&config.Settings{}) || !broker.Needed(withToken(nil)) || !broker.Needed(&config.Settings{Actions: &config.Actions{}}) ||
		!broker.Needed(&config.Settings{Network: config.Network{Requests: make([]config.RequestRule, 1)}}) {
		t.Error("a broker is needed for credentials, actions or request rules, and only then")
	}
}

func TestNoSecretGoesInside(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "key"), "\uFEFFfrom-a-file\r\n")
	settings := withToken(nil)
	settings.Credentials = append(settings.Credentials, config.Credential{Env: "KEY", Hosts: hosts("api.example"), From: config.SecretSource{File: file}})
	environ := newBench(t, settings, http.NotFoundHandler()).Environ([]string{
		"HOST_TOKEN=" + forgetest.Token, "GH_TOKEN=" + forgetest.Token, "COPY=https://me:from-a-file@api.example", "KEPT=a=b",
		"GIT_CONFIG_COUNT=2", "GIT_CONFIG_VALUE_0=lost its key", "GIT_CONFIG_KEY_1=a.b", "GIT_CONFIG_VALUE_1=c",
	}, "/bundle")
	all := strings.Join(environ, "\n")
	for text, want := range map[string]bool{
		forgetest.Token: false, "from-a-file": false, "HOST_TOKEN": false,
		"KEPT=a=b": true, "KEY=egressbox_": true, "SSL_CERT_FILE=/bundle": true, "GIT_CONFIG_KEY_0=a.b": true,
	} {
		if strings.Contains(all, text) != want {
			t.Errorf("%q present = %v in:\n%s", text, !want, all)
		}
	}
}

func TestFailingSourcesNameTheEntry(t *testing.T) {
	folder := t.TempDir()
	for want, from := range map[string]config.SecretSource{
		"is not set":         {Env: "UNSET"},
		"absent":             {File: filepath.Join(folder, "absent")},
		"not a regular file": {File: folder},
		"is empty":           {File: writeFile(t, filepath.Join(folder, "empty"), "\n")},
		"several lines":      {File: writeFile(t, filepath.Join(folder, "two"), "hush\nhush")},
		"larger than":        {File: writeFile(t, filepath.Join(folder, "large"), strings.Repeat("hush", 20_000))},
		"not on PATH":        {Command: []string{"absent", "hush"}},
	} {
		_, err := broker.New(t.Context(), broker.Options{Notify: func(string) {}, Settings: &config.Settings{Credentials: []config.Credential{
			{Env: "KEY", Hosts: hosts("api.example"), From: from, Source: "sandbox.json:4"},
		}}})
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "KEY (sandbox.json:4)") || strings.Contains(text, "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWithNobodyToAskWritesAreRefused(t *testing.T) {
	b := newBench(t, &config.Settings{Actions: &config.Actions{}}, http.NotFoundHandler(), func(options *broker.Options) { options.Confirm = nil })
	if response, body := b.send("POST https://api.github.com/gists", "{}"); response.StatusCode != http.StatusForbidden || !strings.Contains(body, "nobody") {
		t.Errorf("status %d: %s", response.StatusCode, body)
	}
}
