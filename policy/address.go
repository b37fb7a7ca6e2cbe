package policy

import "net/netip"

// An Address is an IP address that a target leads to.
type Address struct {
	IP netip.Addr
	// Own says that the address belongs to one of this machine's interfaces.
	Own bool
}

// IsLocal reports whether a connection to a would stay on this machine.
func (a Address) IsLocal() bool {
	ip := a.IP.Unmap()
	return a.Own || ip.IsLoopback() || ip.IsUnspecified()
}

// A class is a kind of address. It decides which rules can open the address.
type class uint8

const (
	public    class = iota
	private         // opened by any range that holds it, or by Settings.Private
	loopback        // opened only by a range of nothing but loopback addresses
	linkLocal       // likewise; cloud metadata services count as link-local
	unusable        // unspecified, multicast, broadcast, reserved: never dialled
)

type classRange struct {
	prefix netip.Prefix
	class  class
}

// The first match wins. Documentation ranges are left out, and so are public.
var classRanges = []classRange{
	{netip.MustParsePrefix("0.0.0.0/8"), unusable},
	{netip.MustParsePrefix("10.0.0.0/8"), private},
	{netip.MustParsePrefix("100.100.100.200/32"), linkLocal}, // Alibaba Cloud metadata
	{netip.MustParsePrefix("100.64.0.0/10"), private},        // CGNAT, RFC 6598
	{netip.MustParsePrefix("127.0.0.0/8"), loopback},
	{netip.MustParsePrefix("168.63.129.16/32"), linkLocal}, // Azure's host agent
	{netip.MustParsePrefix("169.254.0.0/16"), linkLocal},
	{netip.MustParsePrefix("172.16.0.0/12"), private},
	{netip.MustParsePrefix("192.0.0.0/24"), linkLocal}, // protocol assignments, RFC 6890
	{netip.MustParsePrefix("192.168.0.0/16"), private},
	{netip.MustParsePrefix("198.18.0.0/15"), private}, // benchmarking, RFC 2544
	{netip.MustParsePrefix("224.0.0.0/3"), unusable},
	{netip.MustParsePrefix("::/128"), unusable},
	{netip.MustParsePrefix("::1/128"), loopback},
	{netip.MustParsePrefix("64:ff9b:1::/48"), private},     // local NAT64, RFC 8215
	{netip.MustParsePrefix("100::/63"), unusable},          // discard and dummy prefixes
	{netip.MustParsePrefix("fd00:ec2::/32"), linkLocal},    // AWS metadata
	{netip.MustParsePrefix("fd20:ce::254/128"), linkLocal}, // Google Cloud metadata
	{netip.MustParsePrefix("fc00::/7"), private},
	{netip.MustParsePrefix("fe80::/10"), linkLocal},
	{netip.MustParsePrefix("fec0::/10"), private},
	{netip.MustParsePrefix("ff00::/8"), unusable},
}

// classify returns the class of addr, and the range that gives it that class.
// An IPv6 address that embeds an IPv4 address has the class of that one.
func classify(addr netip.Addr) classRange {
	for _, candidate := range classRanges {
		if candidate.prefix.Contains(addr) {
			return candidate
		}
	}
	if inner, ok := embeddedIPv4(addr); ok {
		return classRange{netip.PrefixFrom(addr, addr.BitLen()), classify(inner).class}
	}
	return classRange{class: public}
}

var embeddings = []struct {
	prefix netip.Prefix
	offset int
	mask   byte
}{
	{netip.MustParsePrefix("::/96"), 12, 0},           // IPv4-compatible
	{netip.MustParsePrefix("::ffff:0:0:0/96"), 12, 0}, // SIIT, RFC 2765
	{netip.MustParsePrefix("64:ff9b::/96"), 12, 0},    // NAT64, RFC 6052
	{netip.MustParsePrefix("2002::/16"), 2, 0},        // 6to4, RFC 3056
	{netip.MustParsePrefix("2001::/32"), 12, 0xff},    // Teredo inverts the bits, RFC 4380
}

func embeddedIPv4(addr netip.Addr) (netip.Addr, bool) {
	for _, form := range embeddings {
		if !form.prefix.Contains(addr) || addr.IsLoopback() {
			continue
		}
		outer := addr.As16()
		var inner [4]byte
		for i := range inner {
			inner[i] = outer[form.offset+i] ^ form.mask
		}
		return netip.AddrFrom4(inner), true
	}
	return netip.Addr{}, false
}
