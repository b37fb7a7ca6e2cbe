package authority

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestVerifiersHoldTheAuthorityToItsHosts(t *testing.T) {
	openssl, certtool := testneed.Program(t, "openssl", "openssl"), testneed.Program(t, "certtool", "gnutls-bin")
	for rule, hosts := range map[string]map[string]bool{
		"api.example:443":      {"api.example": true, "other.example": false, "203.0.113.7": false, "2001:db8::1": false},
		"*.example.com":        {"a.b.example.com": true, "badexample.com": false},
		"api-*.eu.example.com": {"api-1.eu.example.com": true, "api-1.us.example.com": false},
		"203.0.113.0/24":       {"203.0.113.7": true, "198.51.100.1": false, "example.com": false},
		"[2001:db8::1]:443":    {"2001:db8::1": true, "2001:db8::2": false},
		"localhost:8443":       {"localhost": true, "example.com": false},
	} {
		a := must(New([]policy.Rule{must(policy.ParseDenyRule(rule))}))
		root, pool := save(t, a.PEM()), x509.NewCertPool()
		pool.AddCert(a.root)
		for name, want := range hosts {
			host := must(policy.ParseHost(name))
			der := must(a.sign(host)).Certificate[0]
			leaf := save(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
			_, issued := a.Certificate(host)
			_, verified := must(x509.ParseCertificate(der)).Verify(x509.VerifyOptions{Roots: pool, DNSName: name})
			for verifier, err := range map[string]error{
				"Certificate": issued,
				"Go":          verified,
				"OpenSSL":     exec.Command(openssl, "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", root, leaf).Run(),
				"GnuTLS":      exec.Command(certtool, "--verify", "--load-ca-certificate", root, "--infile", leaf).Run(),
			} {
				if (err == nil) != want {
					t.Errorf("%s under %s: %s said %v, want trust = %v", name, rule, verifier, err, want)
				}
			}
		}
	}
}

func TestSystemRootsHoldOnlyCertificates(t *testing.T) {
	first, second := must(New(nil)).PEM(), must(New(nil)).PEM()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")})
	files := map[string]string{"SSL_CERT_FILE": save(t, append(key, first...)), "NODE_EXTRA_CA_CERTS": save(t, second)}
	roots, found := SystemRoots(func(name string) string { return files[name] })
	if !found || string(roots) != string(first)+string(second) || strings.Contains(string(roots), "PRIVATE") {
		t.Errorf("found = %v:\n%s", found, roots)
	}
}
