// Package authority signs for intercepted hosts: with a key that exists only in one run's memory, or with the operator's.
package authority

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

const (
	// lifetime stays below the 398 days that Apple and browsers accept.
	lifetime  = 397 * 24 * time.Hour
	clockSkew = time.Hour
	// maxCached bounds what a sandbox can make us keep under a wildcard.
	maxCached = 1024
)

// An Authority signs certificates for a fixed set of hosts.
type Authority struct {
	hosts   []policy.Rule
	root    *x509.Certificate
	chain   [][]byte // sent after each leaf, if root has an issuer
	key     crypto.Signer
	leafKey *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[policy.Host]*tls.Certificate
}

// New makes an authority that clients will believe only about hosts and the names below them.
func New(hosts []policy.Rule) (*Authority, error) {
	root, key, err := newRoot("egressbox run", lifetime, hosts)
	if err != nil {
		return nil, err
	}
	return assemble(root, key, hosts)
}

func assemble(root *x509.Certificate, key crypto.Signer, hosts []policy.Rule) (*Authority, error) {
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &Authority{hosts: hosts, root: root, key: key, leafKey: leafKey, leaves: map[policy.Host]*tls.Certificate{}}, err
}

func newRoot(name string, life time.Duration, hosts []policy.Rule) (*x509.Certificate, crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	start := time.Now().Add(-clockSkew)
	template := &x509.Certificate{
		// Clients find an issuer by name, and nested runs share a bundle.
		Subject:               pkix.Name{Organization: []string{"egressbox"}, CommonName: name + " " + rand.Text()},
		NotBefore:             start,
		NotAfter:              start.Add(life),
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	constrain(template, hosts)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	root, err := x509.ParseCertificate(der)
	return root, key, err
}

func constrain(root *x509.Certificate, hosts []policy.Rule) {
	var domains []string
	var ranges []*net.IPNet
	for _, rule := range hosts {
		name, _ := config.SplitRule(rule)
		if name == "*" {
			return
		}
		if addr, err := netip.ParseAddr(name); err == nil {
			name = netip.PrefixFrom(addr, addr.BitLen()).String()
		}
		_, network, err := net.ParseCIDR(name)
		if err == nil {
			ranges = append(ranges, network)
		} else {
			if star := strings.LastIndexByte(name, '*'); star >= 0 {
				_, name, _ = strings.Cut(name[star:], ".") // A constraint has no star, and covers all below it.
			}
			domains = append(domains, name)
		}
		if name == "localhost" || err == nil && network.Contains(net.IPv4(127, 0, 0, 1)) {
			names, addresses := localhostNames()
			domains = append(domains, names...)
			for _, ip := range addresses {
				ranges = append(ranges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
			}
		}
	}
	// A kind of name that has no constraint is unlimited, so each kind gets one.
	if len(domains) == 0 {
		domains = []string{"invalid"}
	}
	if len(ranges) == 0 {
		root.ExcludedIPRanges = []*net.IPNet{
			{IP: make(net.IP, net.IPv4len), Mask: make(net.IPMask, net.IPv4len)},
			{IP: make(net.IP, net.IPv6len), Mask: make(net.IPMask, net.IPv6len)},
		}
	}
	slices.Sort(domains)
	root.PermittedDNSDomainsCritical = true
	root.PermittedDNSDomains, root.PermittedIPRanges = slices.Compact(domains), ranges
}

func localhostNames() ([]string, []net.IP) {
	return []string{"localhost", policy.HostAlias}, []net.IP{{127, 0, 0, 1}, net.IPv6loopback}
}

// PEM returns the authority's own certificate.
func (a *Authority) PEM() []byte { return encodeCertificate(a.root) }

func encodeCertificate(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}

// Certificate returns a server certificate for host, which must be one of the authority's.
func (a *Authority) Certificate(host policy.Host) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf, ok := a.leaves[host]; ok && time.Since(leaf.Leaf.NotBefore) < lifetime/2 {
		return leaf, nil
	}
	if !slices.ContainsFunc(a.hosts, func(rule policy.Rule) bool { return rule.Matches(policy.Target{Host: host}) }) {
		return nil, fmt.Errorf("%s is not an intercepted host", host)
	}
	leaf, err := a.sign(host)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxCached {
		clear(a.leaves)
	}
	a.leaves[host] = leaf
	return leaf, nil
}

func (a *Authority) sign(host policy.Host) (*tls.Certificate, error) {
	start := time.Now().Add(-clockSkew)
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"egressbox"}},
		NotBefore:             start,
		NotAfter:              slices.MinFunc([]time.Time{a.root.NotAfter, start.Add(lifetime)}, time.Time.Compare),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if addr, ok := host.Addr(); ok {
		template.IPAddresses = []net.IP{addr.AsSlice()}
	} else if host.IsLocalhost() {
		template.DNSNames, template.IPAddresses = localhostNames()
	} else {
		template.DNSNames = []string{host.String()}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: append([][]byte{der}, a.chain...), PrivateKey: a.leafKey, Leaf: leaf}, err
}
