package fileview

import (
	"bytes"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// trustVariables name a file of authorities, which a company often keeps under home.
var trustVariables = [...]string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
}

const maxTrustStoreSize = 4 << 20 // a larger file of certificates is not shown

// showTrustStores shows the files without which the tools would trust no server.
func (b *builder) showTrustStores() {
	for _, name := range trustVariables {
		path := b.getenv(name)
		if !filepath.IsAbs(path) {
			continue
		}
		if p := b.files.Resolve(path); b.visible(p.Path) || holdsOnlyCertificates(p) {
			b.grantImplicit(name, p)
		}
	}
}

func holdsOnlyCertificates(p hosttrust.Resolved) bool {
	content, err := fsutil.ReadSmall(p.Path, maxTrustStoreSize)
	return err == nil && bytes.Contains(content, []byte("CERTIFICATE-----")) && !bytes.Contains(content, []byte("PRIVATE KEY"))
}
