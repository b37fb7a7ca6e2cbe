package hostlookup

import (
	"errors"
	"net"
	"slices"
	"strings"
)

// A SearchList holds the domains that a client's resolver appends to a name.
// Its methods take and return names in lower case, without a last dot.
type SearchList []string

// NewSearchList takes domains as resolv.conf spells them.
func NewSearchList(domains []string) (list SearchList) {
	for _, domain := range domains {
		if domain = strings.ToLower(strings.Trim(domain, ".")); domain != "" && !slices.Contains(list, domain) {
			list = append(list, domain)
		}
	}
	return list
}

// Bases returns the names that the list expands to name.
func (l SearchList) Bases(name string) (bases []string) {
	for _, domain := range l {
		if rest, ok := strings.CutSuffix(name, domain); ok && len(rest) > 1 && strings.HasSuffix(rest, ".") {
			bases = append(bases, rest[:len(rest)-1])
		}
	}
	return bases
}

// ErrNotFound is for a name that has no address, or does not exist.
var ErrNotFound error = &net.DNSError{Err: "no such host", IsNotFound: true}

// IsNotFound tells a name that does not exist from a resolver that failed.
func IsNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}
