// Package hostlookup resolves names as this machine does. It never follows the search
// list by itself, which would send out names that no rule allows, but says what the list holds.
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
	// Go finds a name of one label in the hosts file only without its dot.
	if bare := strings.TrimSuffix(rooted, "."); !strings.Contains(bare, ".") {
		if addrs, err := fromHostsFile(ctx, network, bare); err == nil {
			return addrs, nil
		}
	}
	return net.DefaultResolver.LookupNetIP(ctx, network, rooted)
}

// fromHostsFile uses a resolver that cannot dial, and so sends nothing out.
func fromHostsFile(ctx context.Context, network, name string) ([]netip.Addr, error) {
	hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.ErrUnsupported
	}}
	return hostsFile.LookupNetIP(ctx, network, name)
}
