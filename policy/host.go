package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// HostAlias is the name that leads from inside a sandbox to the loopback of
// the machine outside. It parses as that loopback.
const HostAlias = "host.egressbox.internal"

const (
	localhostName  = "localhost"
	maxNameLength  = 253
	maxLabelLength = 63
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

// A Host is a name or an IP address in its one accepted spelling, so equal
// hosts compare equal. The zero Host is invalid and is never allowed.
type Host struct {
	name string
	addr netip.Addr
}

// ParseHost reads a host as a client sent it. It forgives capitals, one
// trailing dot and brackets around an IPv6 address. It refuses whatever two
// programs might read differently: Unicode, escapes, zones, and numeric forms
// such as 127.1.
func ParseHost(text string) (Host, error) {
	if strings.Contains(text, ":") {
		return parseIPv6(text)
	}
	name := strings.TrimSuffix(text, ".")
	if err := checkName(name); err != nil {
		return Host{}, err
	}
	name = strings.ToLower(name)
	if endsInNumber(name) {
		addr, err := netip.ParseAddr(name)
		if err != nil {
			return Host{}, errors.New("an IPv4 address must be four decimal numbers, such as 203.0.113.7")
		}
		return HostFromAddr(addr), nil
	}
	if name == HostAlias {
		name = localhostName
	}
	return Host{name: name}, nil
}

func parseIPv6(text string) (Host, error) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Zone() != "" {
		return Host{}, errors.New("it is neither a host name nor an IPv6 address without a zone")
	}
	return HostFromAddr(addr), nil
}

func checkName(name string) error {
	if name == "" {
		return errors.New("the host is empty")
	}
	if len(name) > maxNameLength {
		return fmt.Errorf("a host name is at most %d characters long", maxNameLength)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength {
			return fmt.Errorf("each part of a host name is 1 to %d characters long", maxLabelLength)
		}
		if label[0] == '-' {
			return errors.New("no part of a host name starts with a hyphen")
		}
		for _, char := range label {
			if !isNameChar(char) {
				return fmt.Errorf("a host name cannot hold %+q", char)
			}
		}
	}
	return nil
}

func isNameChar(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// endsInNumber reports whether inet_aton or a URL parser would take the
// lower-case name for an address.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(last, "0123456789") == ""
}

// HostFromAddr returns the host for an address. 127.0.0.1 and ::1 are
// localhost, and an IPv4-mapped address is its IPv4 address.
func HostFromAddr(addr netip.Addr) Host {
	addr = addr.Unmap().WithZone("")
	if addr == loopback4 || addr == loopback6 {
		return Host{name: localhostName}
	}
	return Host{addr: addr}
}

// IsValid reports whether h is anything but the zero Host.
func (h Host) IsValid() bool { return h != Host{} }

// IsLocalhost reports whether h is the loopback of the machine outside the sandbox.
func (h Host) IsLocalhost() bool { return h.name == localhostName }

// IsName reports whether h has to be looked up: it is neither an address nor localhost.
func (h Host) IsName() bool { return h.name != "" && !h.IsLocalhost() }

// Addr returns the address, if h is an address other than localhost's.
func (h Host) Addr() (netip.Addr, bool) { return h.addr, h.addr.IsValid() }

// String returns the name or the address without brackets. The text is safe in
// a terminal, a header and a metric label. It is empty for the zero Host.
func (h Host) String() string {
	if h.addr.IsValid() {
		return h.addr.String()
	}
	return h.name
}

// MarshalText implements [encoding.TextMarshaler].
func (h Host) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is the zero Host.
func (h *Host) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*h = Host{}
		return nil
	}
	*h, err = ParseHost(string(text))
	return err
}
