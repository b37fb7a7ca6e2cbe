package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // the Java key store format fixes the digest
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// CABundle is the system's trust store. It holds the test authority alone.
const CABundle = "/etc/ssl/certs/ca-certificates.crt"

var authority *tls.Certificate

// Certificate returns a trusted server certificate for names and addresses.
func Certificate(t T, names ...string) tls.Certificate {
	t.Helper()
	need(t)
	certificate, err := issue(names)
	must(t, err)
	return *certificate
}

func issue(names []string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "testnet origin"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(template, authority)
}

// sign makes a self-signed certificate if issuer is nil.
func sign(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// installAuthority writes to /etc, so it must run only once that is the copy.
func installAuthority() (err error) {
	authority, err = sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "testnet authority"}, KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}, nil)
	if err != nil {
		return err
	}
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw})
	return errors.Join(
		replaceFile(CABundle, bundle),
		replaceFile("/etc/ssl/cert.pem", bundle),
		replaceFile("/etc/ssl/certs/java/cacerts", javaKeyStore(authority.Leaf.Raw)))
}

// replaceFile does not write through a link, which might lead out of the copy of /etc.
func replaceFile(path string, content []byte) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
}

// javaKeyStore returns a JKS file with one trusted certificate and Java's default password.
func javaKeyStore(der []byte) []byte {
	const magic, version, entries, trustedCertificate = 0xfeedfeed, 2, 1, 2
	var store []byte
	for _, word := range []uint32{magic, version, entries, trustedCertificate} {
		store = binary.BigEndian.AppendUint32(store, word)
	}
	store = append(store, "\x00\x07testnet"...)
	store = binary.BigEndian.AppendUint64(store, uint64(time.Now().UnixMilli()))
	store = append(store, "\x00\x05X.509"...)
	store = append(binary.BigEndian.AppendUint32(store, uint32(len(der))), der...)
	const passwordAndSalt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
	digest := sha1.Sum(append([]byte(passwordAndSalt), store...)) //nolint:gosec // as above
	return append(store, digest[:]...)
}
