package dnsfilter

import (
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/policy"
)

// servicePrefixes is a closed list, so that a sandbox chooses none of the text
// that goes upstream under a rule for the domain alone.
var servicePrefixes = [...]string{
	"_http._tcp.", "_https._tcp.", "_grpclb._tcp.", "_grpc_config.",
	"_mongodb._tcp.", "_postgresql._tcp.", "_mysql._tcp.", "_mysqlx._tcp.", "_redis._tcp.",
	"_couchbase._tcp.", "_couchbases._tcp.", "_etcd-client._tcp.", "_etcd-client-ssl._tcp.",
	"_ldap._tcp.", "_ldaps._tcp.", "_kerberos._tcp.", "_kerberos._udp.", "_kerberos.",
	"_imap._tcp.", "_imaps._tcp.", "_pop3s._tcp.", "_submission._tcp.", "_submissions._tcp.", "_jmap._tcp.",
	"_caldavs._tcp.", "_carddavs._tcp.", "_autodiscover._tcp.",
	"_sip._tcp.", "_sips._tcp.", "_xmpp-client._tcp.", "_xmpps-client._tcp.", "_xmpp-server._tcp.",
	"_matrix._tcp.", "_matrix-fed._tcp.", "_minecraft._tcp.", "_pgpkey-http._tcp.", "_pgpkey-https._tcp.",
	"_dmarc.", "_mta-sts.", "_smtp._tls.", "_acme-challenge.",
}

// serviceDomain returns the name that follows a well-known prefix.
func serviceDomain(host policy.Host) (policy.Host, bool) {
	for _, prefix := range servicePrefixes {
		if rest, ok := strings.CutPrefix(host.String(), prefix); ok {
			domain, err := policy.ParseHost(rest)
			return domain, err == nil && domain.IsName()
		}
	}
	return policy.Host{}, false
}

// httpsOrigin returns NAME for _PORT._https.NAME, which browsers ask for beside NAME (RFC 9460, section 9.1), and otherwise host.
func httpsOrigin(host policy.Host) policy.Host {
	label, rest, _ := strings.Cut(host.String(), "._https.")
	port, hasMark := strings.CutPrefix(label, "_")
	if _, err := strconv.ParseUint(port, 10, 16); hasMark && err == nil && len(port) <= len("65535") {
		if origin, err := policy.ParseHost(rest); err == nil && origin.IsName() {
			return origin
		}
	}
	return host
}
