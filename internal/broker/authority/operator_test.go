package authority

import (
	"crypto/rand"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
)

func rules(texts ...string) (parsed []policy.Rule) {
	for _, text := range texts {
		parsed = append(parsed, must(policy.ParseDenyRule(text)))
	}
	return parsed
}

func TestLoadRefusesWhatClientsWouldOrThatLeaksTheKey(t *testing.T) {
	hosts := rules("a.test:443", "*.b.test", "203.0.113.0/24", "[2001:db8::1]:443", "localhost:8443")
	certificate, key, err := Generate(hosts)
	if err != nil {
		t.Fatal(err)
	}
	a := must(Load(certificate, key, hosts))
	_, otherKey, _ := Generate(hosts)
	altered := func(change func(*x509.Certificate)) []byte {
		template := *a.root
		change(&template)
		return encodeCertificate(&x509.Certificate{Raw: must(x509.CreateCertificate(rand.Reader, &template, &template, a.key.Public(), a.key))})
	}
	for fault, c := range map[string]struct {
		certificate, key []byte
		host             string
	}{
		"vouch for c.test":       {certificate, key, "c.test"},
		"vouch for 198.51.100.1": {certificate, key, "198.51.100.1"},
		"holds a private key":    {slices.Concat(certificate, key), key, "a.test"},
		"does not match":         {certificate, otherKey, "a.test"},
		"failed to find any PEM": {nil, key, "a.test"},
		"valid only from":        {altered(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }), key, "a.test"},
		"not one that may sign":  {altered(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }), key, "a.test"},
	} {
		if _, err := Load(c.certificate, c.key, rules(c.host)); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("got %v, want %q", err, fault)
		}
	}
}

func TestAnIntermediateFromOpenSSLIsSentWithEachLeaf(t *testing.T) {
	openssl, dir := testneed.Program(t, "openssl", "openssl"), t.TempDir()
	run := func(args string) {
		t.Helper()
		cmd := exec.Command(openssl, strings.Fields(args)...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("openssl %s: %v\n%s", args, err, output)
		}
	}
	const request = "req -x509 -nodes -addext keyUsage=keyCertSign "
	run(request + "-newkey ed25519 -subj /CN=root -keyout root.key -out root.pem")
	for _, kind := range []string{"rsa:2048", "ed25519"} {
		run(request + "-newkey " + kind + " -subj /CN=issuing -keyout ca.key -out ca.pem -CA root.pem -CAkey root.key")
		a := must(Load(must(os.ReadFile(filepath.Join(dir, "ca.pem"))), must(os.ReadFile(filepath.Join(dir, "ca.key"))), rules("a.test")))
		var chain []byte
		for _, der := range must(a.Certificate(must(policy.ParseHost("a.test")))).Certificate {
			chain = append(chain, encodeCertificate(&x509.Certificate{Raw: der})...)
		}
		path := save(t, chain)
		run("verify -x509_strict -verify_hostname a.test -CAfile root.pem -untrusted " + path + " " + path)
	}
}
