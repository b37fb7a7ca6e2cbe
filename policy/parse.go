package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

const maxRuleLength = 1024

// ParseDenyRule reads a rule as a person wrote it:
//
//	example.com            that name, any port
//	*.example.com          the names below it, at any depth
//	api-*.example.com      any characters within one label, below a registrable domain
//	example.com:443        a port, or a range such as :5432-5439
//	203.0.113.0/24:22      an address or a range; IPv6 takes brackets before a port
//	localhost:5432         a port on the loopback of the machine outside
//	*  or  *:22            everything
//
// A URL with no path, capitals, a trailing dot and surrounding spaces mean the
// plain rule, and Unicode becomes punycode. An error that offers a spelling
// says what that would match.
func ParseDenyRule(text string) (Rule, error) {
	if len(text) > maxRuleLength {
		return Rule{}, fmt.Errorf("bad rule %.40q...: it is longer than %d bytes", text, maxRuleLength)
	}
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return Rule{}, fmt.Errorf("bad rule %q: %w", text, err)
	}
	return rule, nil
}

// ParseAllowRule is [ParseDenyRule], but refuses what is too wide to allow: *,
// 0.0.0.0/0, ::/0, a wildcard over an ICANN suffix, and loopback with no port.
func ParseAllowRule(text string) (Rule, error) {
	rule, err := ParseDenyRule(text)
	if err != nil {
		return Rule{}, err
	}
	if err := rule.checkNarrow(); err != nil {
		return Rule{}, fmt.Errorf("bad allow rule %q: %w", text, err)
	}
	return rule, nil
}

func (r Rule) checkNarrow() error {
	if r.pattern.kind == matchEverything || r.pattern.prefix.Bits() == 0 {
		return errors.New(`it would allow everything; name the hosts, or use --network open`)
	}
	if r.pattern.kind == matchSubdomains {
		if isSuffix, icann := isPublicSuffix(r.pattern.name); isSuffix && icann {
			example := r
			example.pattern.name = "example." + r.pattern.name
			return fmt.Errorf("anyone can register a name under %s; name one domain, such as %q", r.pattern.name, example)
		}
	}
	if r.pattern.isLoopback() && r.ports == allPorts {
		return fmt.Errorf(`it needs a port, such as "%s:5432"`, r.pattern)
	}
	return nil
}

func parseRule(text string) (Rule, error) {
	if scheme, rest, isURL := strings.Cut(text, "://"); isURL {
		if scheme == "" || strings.TrimFunc(scheme, isSchemeChar) != "" {
			return Rule{}, errors.New("it is neither a host nor a URL")
		}
		text = strings.TrimSuffix(rest, "/")
		// In a URL /24 is a path. Taking it for a range would widen the rule.
		if authority, _, hasPath := strings.Cut(text, "/"); hasPath {
			return Rule{}, notPlain(authority[strings.LastIndexByte(authority, '@')+1:])
		}
	}
	if err := checkPlain(text); err != nil {
		return Rule{}, err
	}
	hostText, portText, hasPort := cutPort(text)
	rule := Rule{ports: allPorts}
	var err error
	if rule.pattern, err = parsePattern(hostText, text[len(hostText):]); err != nil {
		return Rule{}, err
	}
	if hasPort {
		if rule.ports, err = parsePorts(portText); err != nil {
			return Rule{}, err
		}
	}
	return rule, nil
}

func isSchemeChar(c rune) bool { return isNameChar(c) || c == '+' }

// notPlain gives no spelling to copy, since every rule for the host is wider than what was written.
func notPlain(authority string) error {
	const problem = "a rule holds a host and a port, and no user, path or query"
	rule, err := parseRule(authority)
	if err != nil {
		return errors.New(problem)
	}
	return fmt.Errorf("%s; %q is wider, as it matches every user and path there, and only network.requests can name a path", problem, rule)
}

// checkPlain refuses the habits that people bring from URLs and other tools.
func checkPlain(text string) error {
	if strings.ContainsAny(text, ", \t") {
		return errors.New("a rule names one host; write a rule for each")
	}
	authority := text
	if end := strings.IndexAny(text, "/?#"); end >= 0 && !startsWithAddress(text[:end], text[end:]) {
		authority = text[:end]
	}
	authority = authority[strings.LastIndexByte(authority, '@')+1:]
	if authority != text {
		return notPlain(authority)
	}
	if domain, ok := strings.CutPrefix(text, "."); ok && domain != "" && domain[0] != '.' {
		return ambiguous("a leading dot is ambiguous", reading{"*." + domain, "the names below it"}, reading{domain, "that name alone"})
	}
	return nil
}

// startsWithAddress reports whether head and tail look like the halves of an address range.
func startsWithAddress(head, tail string) bool {
	_, err := netip.ParseAddr(strings.TrimPrefix(head, "["))
	return err == nil && len(tail) > 1 && tail[0] == '/' && '0' <= tail[1] && tail[1] <= '9'
}

// A reading is a rule that a text might have meant.
type reading struct{ spelling, meaning string }

// ambiguous returns an error that offers both readings, provided that they parse.
func ambiguous(problem string, one, other reading) error {
	first, err := parseRule(one.spelling)
	second, otherErr := parseRule(other.spelling)
	if err != nil || otherErr != nil {
		return errors.New(problem)
	}
	return fmt.Errorf("%s; write %q or %q: the first is %s, the second %s", problem, first, second, one.meaning, other.meaning)
}

var errWildcardAddress = errors.New("a wildcard stands in a domain name; for addresses write a range, such as 203.0.113.0/24")

// parsePattern needs the rule's ports, with their colon, only to keep them in its advice.
func parsePattern(text, ports string) (pattern, error) {
	if text == "*" {
		return pattern{kind: matchEverything}, nil
	}
	if strings.Contains(text, "/") {
		return parseRange(text, ports)
	}
	name, isWildcard := strings.CutPrefix(text, "*.")
	name, err := toASCII(name)
	switch hasStar := strings.Contains(name, "*"); {
	case err != nil:
		return pattern{}, err
	case hasStar && isWildcard:
		return parseStarred(matchSubdomains, name)
	case hasStar:
		return parseStarred(matchName, name)
	}
	host, err := ParseHost(name)
	switch {
	case err != nil:
		return pattern{}, err
	case !isWildcard:
		return patternFor(host), nil
	case !host.IsName():
		return pattern{}, errWildcardAddress
	default:
		return pattern{kind: matchSubdomains, name: host.name}, nil
	}
}

// toASCII converts label by label, because IDNA refuses ASCII labels that are
// common in real hosts (a_b, r3---sn).
func toASCII(name string) (string, error) {
	labels := strings.Split(name, ".")
	for i, label := range labels {
		if !strings.ContainsFunc(label, func(c rune) bool { return c > unicode.MaxASCII }) {
			continue
		}
		ascii, err := idna.Lookup.ToASCII(label)
		if err != nil {
			return "", fmt.Errorf("%+q is not part of a valid international name", label)
		}
		labels[i] = ascii
	}
	return strings.Join(labels, "."), nil
}

func parseRange(text, ports string) (pattern, error) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return pattern{}, errors.New("a range is written as 203.0.113.0/24, 2001:db8::/32 or [2001:db8::/32]:443")
	}
	if prefix != prefix.Masked() {
		withPorts := func(host string) string {
			if prefix.Addr().Is6() {
				host = "[" + host + "]"
			}
			return host + ports
		}
		return pattern{}, ambiguous("the address is not the first of its range",
			reading{withPorts(prefix.Masked().String()), "the whole range"}, reading{withPorts(prefix.Addr().String()), "that address alone"})
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	if prefix.IsSingleIP() {
		return patternFor(HostFromAddr(prefix.Addr())), nil
	}
	return pattern{kind: matchRange, prefix: prefix}, nil
}

func parsePorts(text string) (portRange, error) {
	if text == "*" {
		return portRange{}, errors.New("leave the port out to mean any port")
	}
	firstText, lastText, isRange := strings.Cut(text, "-")
	if !isRange {
		lastText = firstText
	}
	first, err := parsePort(firstText)
	if err != nil {
		return portRange{}, err
	}
	last, err := parsePort(lastText)
	if err != nil {
		return portRange{}, err
	}
	if first > last {
		return portRange{}, fmt.Errorf("the lower port comes first; write %d-%d", last, first)
	}
	return portRange{first, last}, nil
}
