package broker_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/broker/authority"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

func sharedOptions(t testing.TB) (options broker.Options, secretFile string) {
	dir := t.TempDir()
	save := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	certificate, key, err := authority.Generate(hosts("a.test"))
	if err != nil {
		t.Fatal(err)
	}
	secretFile = save("secret", []byte("s3cret"))
	return broker.Options{Shared: true, Settings: &config.Settings{
		Authority:   &config.Authority{CertificateFile: save("pem", certificate), KeyFile: save("key", key)},
		Credentials: []config.Credential{{Env: "KEY", Hosts: hosts("a.test"), From: config.SecretSource{File: secretFile}}},
	}}, secretFile
}

func TestSharedBrokersReadASecretOnceBetweenThem(t *testing.T) {
	options, secretFile := sharedOptions(t)
	first := must(broker.New(t.Context(), options))
	if err := os.Remove(secretFile); err != nil {
		t.Fatal(err)
	}
	second := must(broker.New(t.Context(), options))
	_, _ = first.Close(), first.Close()
	third := must(broker.New(t.Context(), options))

	request, sent := httptest.NewRequest(http.MethodGet, "https://a.test/", nil), ""
	request.Header.Set("Authorization", "Bearer egressbox_KEY")
	response, err := third.RoundTrip(request, must(policy.ParseTarget("a.test", 443)), policy.ViaConnect, roundTripFunc(func(r *http.Request) (*http.Response, error) {
		sent = r.Header.Get("Authorization")
		return &http.Response{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(""))}, nil
	}))
	if err != nil || sent != "Bearer s3cret" {
		t.Fatalf("sent %q: %v", sent, err)
	}
	_, _, _ = response.Body.Close(), second.Close(), third.Close()
	if _, err := broker.New(t.Context(), options); err == nil {
		t.Error("the secret outlived its last broker")
	}

	options.Settings.Authority = nil
	if _, err := broker.New(t.Context(), options); err == nil || !strings.Contains(err.Error(), "egressbox config authority") {
		t.Errorf("with no authority: %v", err)
	}
}

func BenchmarkOneMoreSharedBroker(b *testing.B) {
	options, _ := sharedOptions(b)
	defer must(broker.New(b.Context(), options)).Close()
	for b.Loop() {
		must(broker.New(b.Context(), options)).Close()
	}
}
