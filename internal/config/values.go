package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

const maxApprovalTimeout = 24 * time.Hour

// These two run from the most lenient to the strictest.
var (
	modes        = []Mode{FullAccess, WorkspaceWrite, ReadOnly}
	networkModes = []policy.Mode{policy.Open, policy.Filtered, policy.Off}
)

func modeShape() shape[Mode] { return oneOf(modes, alias[Mode]{"danger-full-access", FullAccess}) }

func networkModeShape() shape[policy.Mode] {
	return oneOf(networkModes, alias[policy.Mode]{"false", policy.Off}, alias[policy.Mode]{"true", policy.Open})
}

func backendShape() shape[sandbox.Backend] {
	backends := []sandbox.Backend{sandbox.Auto, sandbox.Bwrap, sandbox.Builtin, sandbox.Seatbelt, sandbox.App}
	return oneOf(backends, alias[sandbox.Backend]{"os", sandbox.Auto})
}

func choiceShape() shape[Choice] { return oneOf([]Choice{Allow, Ask, Deny}) }

func ruleShape(parse func(string) (policy.Rule, error)) shape[policy.Rule] {
	return refined(parsed(parse), func(n node, rule policy.Rule) (policy.Rule, error) {
		rule.Source = string(n.source())
		return rule, nil
	})
}

func parsePrivateName(text string) (policy.Rule, error) {
	rule, err := policy.ParseAllowRule(text)
	if err == nil && !partsOf(rule).isDomain() {
		return rule, fmt.Errorf("%q is not a domain name; put an address or localhost in network.allowedDomains", rule)
	}
	return rule, err
}

func publishShape() shape[PublishedPort] {
	return shape[PublishedPort]{schema: eitherType("integer", "string"), read: func(n node) (PublishedPort, error) {
		if n.kind() != '0' && n.kind() != '"' {
			return PublishedPort{}, n.wrongType(`a port, such as 3000 or "8080:3000"`)
		}
		port, ok := ParsePublishedPort(n.literal())
		if !ok || port.Host == 0 {
			return PublishedPort{}, n.errorf("%.80q is not PORT or HOSTPORT:PORT, with ports from 1 to 65535", n.literal())
		}
		return port, nil
	}}
}

// ParsePublishedPort reads PORT or HOSTPORT:PORT, where HOSTPORT may be 0.
func ParsePublishedPort(text string) (_ PublishedPort, ok bool) {
	hostText, insideText, mapped := strings.Cut(strings.TrimSpace(text), ":")
	if !mapped {
		insideText = hostText
	}
	host, hostErr := strconv.ParseUint(hostText, 10, 16)
	inside, insideErr := strconv.ParseUint(insideText, 10, 16)
	return PublishedPort{uint16(host), uint16(inside)}, hostErr == nil && insideErr == nil && inside != 0
}

func (p PublishedPort) String() string { return fmt.Sprintf("%d:%d", p.Host, p.Sandbox) }

func parseWebURL(text string) (*url.URL, error) { return parseURL(text, "http", "https") }

func parseProxyURL(text string) (*url.URL, error) {
	return parseURL(text, "http", "https", "socks5", "socks5h")
}

// parseURL returns nil for empty text. Its errors do not quote the URL, which may hold a password.
func parseURL(text string, schemes ...string) (*url.URL, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	address, err := url.Parse(text)
	switch {
	case err != nil && strings.Contains(text, "://"):
		return nil, errors.New("the URL cannot be read; check the port, and percent-encode any / ? # % or space in a password")
	case err != nil || !slices.Contains(schemes, address.Scheme) || address.Hostname() == "":
		return nil, fmt.Errorf("the URL must start with %s:// and name a host", strings.Join(schemes, ":// or "))
	}
	if port, err := strconv.ParseUint(address.Port(), 10, 16); address.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port must be from 1 to 65535")
	}
	return address, nil
}

type upstream struct {
	address  *url.URL
	fromHost bool
}

func upstreamShape() shape[upstream] {
	return shape[upstream]{schema: eitherType("string", "null"), read: func(n node) (upstream, error) {
		if n.kind() == 'n' {
			return upstream{fromHost: true}, nil
		}
		address, err := parsed(parseProxyURL).read(n)
		if address != nil && (strings.Trim(address.Path, "/") != "" || address.RawQuery != "" || address.Fragment != "") {
			return upstream{}, n.errorf("a proxy's URL has no path; write http://HOST:PORT, and percent-encode any / ? or # in a password")
		}
		return upstream{address: address}, err
	}}
}

func timeoutShape() shape[time.Duration] {
	return shape[time.Duration]{schema: typed("string"), read: func(n node) (time.Duration, error) {
		timeout, err := time.ParseDuration(strings.ReplaceAll(n.literal(), " ", ""))
		if err != nil || timeout <= 0 || timeout > maxApprovalTimeout {
			return 0, n.errorf(`expected a time with its unit, such as "60s" or "5m", above zero and at most 24h`)
		}
		return timeout, nil
	}}
}

func checkVariableName(name string) error {
	if before, _, hasValue := strings.Cut(name, "="); hasValue {
		return fmt.Errorf("give the name alone, %.80q; values go in environment.set", before)
	}
	if name == "" || strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' || c == '*' || c == '$' }) {
		return fmt.Errorf("%.80q is not a variable's name; write it in full, with no space, * or $", name)
	}
	return nil
}

// checkVariablePattern takes * for any text.
func checkVariablePattern(pattern string) error {
	if !strings.Contains(pattern, "=") && checkVariableName(strings.ReplaceAll(pattern, "*", "_")) == nil {
		return nil
	}
	return checkVariableName(pattern)
}

func checkName(name string) error {
	if name == "" || strings.TrimSpace(name) != name || strings.ContainsFunc(name, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return fmt.Errorf("the name %.80q is empty, has a space at one end, or holds an invisible character", name)
	}
	return nil
}

func checkClientName(name string) error {
	if strings.Contains(name, ":") {
		return fmt.Errorf("the name %.80q holds a colon, which a proxy's user name cannot", name)
	}
	return checkName(name)
}

func checkBranchPattern(pattern string) error {
	if strings.ContainsAny(pattern, ` ~^:?[\`) {
		return fmt.Errorf(`%.80q cannot match a branch; write a name such as "main", with * for any text`, pattern)
	}
	return checkName(pattern)
}

func parseRepository(text string) (string, error) {
	name := strings.TrimPrefix(strings.TrimSpace(text), "https://")
	name = strings.TrimSuffix(strings.TrimSuffix(name, "/"), ".git")
	parts := strings.Split(name, "/")
	isBad := func(part string) bool { return strings.Trim(part, ".") == "" }
	if len(parts) < 2 || slices.ContainsFunc(parts, isBad) || strings.ContainsAny(name, "@*?# ") || checkName(name) != nil {
		return "", errors.New("write a repository as OWNER/NAME on github.com, or as HOST/PATH, with no user or wildcard")
	}
	return name, nil
}

func parseMethod(text string) (string, error) {
	method := strings.ToUpper(strings.TrimSpace(text))
	if method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "" || strings.ContainsAny(method, " ,|/") {
		return "", fmt.Errorf(`%.80q is not one HTTP method; write ["GET", "HEAD"], or leave the key out to mean all`, text)
	}
	// A slip in a deny rule would match nothing, and so deny nothing.
	common := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	others := []string{"CONNECT", "TRACE", "QUERY", "COPY", "MOVE", "LOCK", "UNLOCK", "MKCOL", "PROPFIND", "PROPPATCH", "REPORT", "SEARCH", "PURGE", "LINK", "UNLINK", "MERGE"}
	if likely, ok := nearest(method, common); ok && likely != method && !slices.Contains(others, method) {
		return "", fmt.Errorf("unknown method %q; did you mean %q?", text, likely)
	}
	return method, nil
}

func parseRequestPath(path string) (string, error) {
	switch {
	case path == "":
		return "", nil
	case path[0] != '/' || strings.ContainsAny(path, "?#"):
		return "", fmt.Errorf(`%.80q must start with / and hold no query, such as "/v1/**"`, path)
	case strings.Contains(path, "//") || strings.Contains(path+"/", "/../") || strings.Contains(path+"/", "/./"):
		return "", fmt.Errorf(`%.80q would match no request; take out each "//", "/./" and "/../"`, path)
	}
	return path, nil
}
