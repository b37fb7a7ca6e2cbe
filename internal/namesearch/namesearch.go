// Package namesearch follows the host's search list as far as the rules let it,
// so that the proxy and the DNS filter agree on where a name leads.
package namesearch

import (
	"errors"
	"net"
	"strings"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/policy"
)

// A Search judges the names that a resolver would try.
type Search struct {
	// Expand is such as [hostlookup.Expand]. If it is nil, a name stands for itself alone.
	Expand  func(name string) []string
	Decider policy.Decider
}

// A DeniedError says that a name may lead to one that was turned down.
type DeniedError struct {
	Name    policy.Host
	Verdict policy.Verdict
}

func (e *DeniedError) Error() string { return e.Name.String() + " is denied" }

// IsRefusal tells a target that somebody turned down from one that nobody allowed.
func IsRefusal(verdict policy.Verdict) bool {
	return verdict.Reason == policy.ReasonDenylist || verdict.Reason == policy.ReasonDeclined
}

// Candidates returns the names to try for host, in order.
func (s Search) Candidates(host policy.Host) (names []policy.Host) {
	if s.Expand == nil {
		return []policy.Host{host}
	}
	for _, text := range s.Expand(host.String()) {
		if name, err := policy.ParseHost(text); err == nil && name.IsName() {
			names = append(names, name)
		}
	}
	return names
}

// Find calls lookUp for the candidates of an allowed host until one returns nil, and returns that one.
// If none does, it returns the first failure that is not [hostlookup.IsNotFound], if there was one.
func (s Search) Find(host policy.Host, lookUp func(policy.Host) error) (policy.Host, error) {
	err := hostlookup.ErrNotFound
	for _, name := range s.Candidates(host) {
		if name != host {
			verdict := s.Decider.Check(policy.Target{Host: name})
			switch refused := IsRefusal(verdict); {
			case refused && (isShort(host) || !byWildcard(verdict)):
				// Whether it exists cannot be asked, and the next name would be another machine.
				return host, &DeniedError{name, verdict}
			case refused:
				continue // A rule for *.corp.example is not about example.com.corp.example.
			case !verdict.Allows() && byWildcard(s.Decider.Check(policy.Target{Host: host})):
				continue // The client made the name up, and could so reach, and write to, a domain that no rule names.
			}
		}
		next := lookUp(name)
		if next == nil || isTimeout(next) {
			return name, next
		} else if hostlookup.IsNotFound(err) {
			err = next
		}
	}
	return host, err
}

// FullNames is for a name of one label that the rules neither allow nor turn down. It returns the
// expansions that are allowed themselves, up to the first that is not: that one might exist, and win.
func (s Search) FullNames(target policy.Target) (names []policy.Host) {
	if s.Expand == nil || !isShort(target.Host) {
		return nil
	}
	if verdict := s.Decider.Check(target); verdict.Allows() || IsRefusal(verdict) {
		return nil
	}
	for _, name := range s.Candidates(target.Host) {
		if !s.Decider.Check(policy.Target{Host: name, Port: target.Port}).Allows() {
			break
		}
		names = append(names, name)
	}
	return names
}

func isShort(host policy.Host) bool { return host.IsName() && !strings.Contains(host.String(), ".") }

func byWildcard(verdict policy.Verdict) bool { return strings.Contains(verdict.Rule, "*") }

func isTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}
