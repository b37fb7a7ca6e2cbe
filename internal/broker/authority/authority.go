// Package authority is one run's certificate authority. Its key exists only in memory.
package authority

import (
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
	hosts        []policy.Rule
	root         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[policy.Host]*tls.Certificate
}

// New makes an authority that clients will believe only about hosts and the names below them.
func New(hosts []policy.Rule) (*Authority, error) {
	a := &Authority{hosts: hosts, leaves: map[policy.Host]*tls.Certificate{}}
	var err error
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	start := time.Now().Add(-clockSkew)
	template := &x509.Certificate{
		// Clients find an issuer by name, and nested runs share a bundle.
		Subject:               pkix.Name{Organization: []string{"egressbox"}, CommonName: "egressbox run " + rand.Text()},
		NotBefore:             start,
		NotAfter:              start.Add(lifetime),
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	constrain(template, hosts)
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if a.root, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	return a, nil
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
			domains = append(domains, strings.TrimPrefix(name, "*."))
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
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw})
}

// Certificate returns a server certificate for host, which must be one of the authority's.
func (a *Authority) Certificate(host policy.Host) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf, ok := a.leaves[host]; ok {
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
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"egressbox"}},
		NotBefore:             a.root.NotBefore,
		NotAfter:              a.root.NotAfter,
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
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, nil
}
