package authority

import (
	"encoding/pem"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// maxBundleSize matters where a variable names a file in the project.
const maxBundleSize = 16 << 20

// SystemRoots returns the certificates that the host trusts, as PEM: those of
// SSL_CERT_FILE or else of the system's bundle, and those that the user gave to
// single tools. It returns false if there is no such bundle.
func SystemRoots(getenv func(string) string) (roots []byte, found bool) {
	seen := map[string]bool{}
	add := func(path string) bool {
		rest, err := fsutil.ReadSmall(path, maxBundleSize)
		for err == nil {
			var block *pem.Block
			if block, rest = pem.Decode(rest); block == nil {
				break
			}
			// Such a file may hold a private key too, and the sandbox reads the result.
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				roots = append(roots, pem.EncodeToMemory(block)...)
			}
		}
		return len(roots) > 0
	}
	for _, path := range []string{
		getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Arch, NixOS
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora, RHEL
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem", // openSUSE
		"/etc/ssl/cert.pem",      // Alpine, macOS
	} {
		if found = add(path); found {
			break
		}
	}
	read := map[string]bool{"": true, getenv("SSL_CERT_FILE"): true}
	for _, name := range TrustVariables() {
		if path := getenv(name); !read[path] {
			read[path] = true
			add(path)
		}
	}
	return roots, found
}

// TrustVariables returns the variables by which common clients are told of a bundle.
func TrustVariables() []string {
	return []string{
		"SSL_CERT_FILE", // OpenSSL, Go, Python, Ruby, uv
		"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	}
}
