// Package hostlookup resolves names as this machine does, but never by its
// search list, which would send out names that no rule allows.
package hostlookup

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
)

// Resolver asks the hosts file, and then the system's name servers.
type Resolver struct{}

// LookupNetIP looks up a name that ends in a dot.
func (Resolver) LookupNetIP(ctx context.Context, network, rooted string) ([]netip.Addr, error) {
	// Go finds a name of one label in the hosts file only without its dot. A
	// resolver that cannot dial reads that file, and sends nothing out.
	if bare := strings.TrimSuffix(rooted, "."); !strings.Contains(bare, ".") {
		hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.ErrUnsupported
		}}
		if addrs, err := hostsFile.LookupNetIP(ctx, network, bare); err == nil {
			return addrs, nil
		}
	}
	return net.DefaultResolver.LookupNetIP(ctx, network, rooted)
}
