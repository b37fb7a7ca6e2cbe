package authority

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// operatorLifetime is long, because a new certificate has to reach every client.
const operatorLifetime = 5 * 365 * 24 * time.Hour

// Generate returns, as PEM, an authority for [Load] that clients will believe only about hosts and the names below them.
func Generate(hosts []policy.Rule) (certificate, key []byte, err error) {
	root, signer, err := newRoot("egressbox authority", operatorLifetime, hosts)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(signer)
	return encodeCertificate(root), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// Load returns the operator's authority for hosts. Certificates after the first are its issuers.
func Load(certificate, key []byte, hosts []policy.Rule) (*Authority, error) {
	if holdsKey(certificate) {
		return nil, errors.New("the certificate's file holds a private key too, and clients get that file; keep the key in a file of its own")
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, err
	}
	root, now := pair.Leaf, time.Now()
	signer, canSign := pair.PrivateKey.(crypto.Signer)
	switch {
	case !canSign || !root.IsCA || root.KeyUsage != 0 && root.KeyUsage&x509.KeyUsageCertSign == 0:
		return nil, errors.New("the certificate is not one that may sign others")
	case now.Before(root.NotBefore) || now.After(root.NotAfter):
		return nil, fmt.Errorf("the certificate is valid only from %s to %s", root.NotBefore.Format(time.DateOnly), root.NotAfter.Format(time.DateOnly))
	}
	a, err := assemble(root, signer, hosts)
	if err != nil {
		return nil, err
	}
	if root.CheckSignatureFrom(root) != nil {
		a.chain = pair.Certificate
	}
	return a, a.checkConstraints()
}

func holdsKey(content []byte) bool {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return true
		}
	}
	return false
}

// checkConstraints finds a host for which every client would refuse our certificate.
func (a *Authority) checkConstraints() error {
	roots := x509.NewCertPool()
	roots.AddCert(a.root)
	for _, rule := range a.hosts {
		name, _ := config.SplitRule(rule)
		name, _, _ = strings.Cut(strings.Replace(name, "*", "any", 1), "/")
		sample, err := policy.ParseHost(name)
		if err != nil {
			continue
		}
		leaf, err := a.sign(sample)
		if err != nil {
			return err
		}
		if _, err := leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots}); err != nil {
			return fmt.Errorf("it cannot vouch for %s: %w", rule, err)
		}
	}
	return nil
}
