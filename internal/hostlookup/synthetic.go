package hostlookup

import "net/netip"

// The DNS filter's addresses come from the ranges for benchmarks (RFC 2544 and 5180), which no
// real host has. An IPv6 one ends in the IPv4 one.
var (
	Synthetic4 = netip.MustParsePrefix("198.18.0.0/15")
	Synthetic6 = netip.MustParsePrefix("2001:2::/96")
)
