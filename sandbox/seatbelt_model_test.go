//go:build unix

package sandbox_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/sandbox"
)

// A model reads sandbox-exec's arguments, and judges requests as Seatbelt is
// reported to. It fails the test at anything that it does not know.
type model struct {
	testing.TB
	parameters map[string]string
	rules      []expression
}

// An expression is a word, or a list whose first word is its head.
type expression struct {
	word     string
	operands []expression
}

// A request is an operation, and the values that filters see, by the filter's name.
type request map[string]string

func newModel(t testing.TB, plan sandbox.Plan, options sandbox.Options) model {
	t.Helper()
	arguments, err := sandbox.SeatbeltArguments(plan, options, proxyPort, ownTerminal)
	if err != nil {
		t.Fatal(err)
	}
	m := model{TB: t, parameters: map[string]string{}}
	for _, definition := range arguments[2:] {
		name, value, _ := strings.Cut(strings.TrimPrefix(definition, "-D"), "=")
		m.parameters[name] = value
	}
	tokens := regexp.MustCompile(`;.*|#?"[^"]*"|[()]|[^\s()]+`).FindAllString(arguments[1], -1)
	tokens = slices.DeleteFunc(tokens, func(token string) bool { return token[0] == ';' })
	for len(tokens) > 0 {
		m.rules = append(m.rules, m.parse(&tokens))
	}
	if first := m.rules[0]; first.word != "version" {
		t.Fatalf("the profile starts with %v", first)
	}
	m.rules = m.rules[1:]
	return m
}

const (
	proxyPort   = 50000
	ownTerminal = "/dev/ttys007"
)

func (m model) parse(tokens *[]string) expression {
	next := func() string {
		if len(*tokens) == 0 {
			m.Fatal("a ( is not closed")
		}
		token := (*tokens)[0]
		*tokens = (*tokens)[1:]
		return token
	}
	if token := next(); token != "(" {
		return expression{word: strings.Trim(strings.TrimPrefix(token, "#"), `"`)}
	}
	list := expression{word: next()}
	for len(*tokens) > 0 && (*tokens)[0] != ")" {
		list.operands = append(list.operands, m.parse(tokens))
	}
	next()
	if list.word != "param" {
		return list
	}
	value, defined := m.parameters[list.operands[0].word]
	if !defined {
		m.Fatalf("%v is not defined", list)
	}
	return expression{word: value}
}

// allows takes the last matching rule for the operation itself, then for its family, then the default.
func (m model) allows(operation string, r request) bool {
	family, openByDefault := "", slices.Contains([]string{"file-link", "file-clone", "system-fcntl"}, operation)
	if r["xpc-service-name"] != "" {
		openByDefault = true
	}
	for _, prefix := range []string{"file-read", "file-write", "process-info"} {
		if strings.HasPrefix(operation, prefix) {
			family, openByDefault = prefix+"*", prefix == "process-info"
		}
	}
	for _, name := range []string{operation, family, "default"} {
		if name == "default" && openByDefault {
			return true
		}
		for _, rule := range slices.Backward(m.rules) {
			if rule.word != "allow" && rule.word != "deny" {
				m.Fatalf("unknown rule %v", rule)
			}
			end := slices.IndexFunc(rule.operands, func(e expression) bool { return e.operands != nil })
			if end < 0 {
				end = len(rule.operands)
			}
			named := slices.ContainsFunc(rule.operands[:end], func(e expression) bool { return e.word == name })
			if filters := rule.operands[end:]; named && (len(filters) == 0 || slices.ContainsFunc(filters, func(f expression) bool { return m.matches(f, r) })) {
				return rule.word == "allow"
			}
		}
	}
	return true
}

func (m model) matches(filter expression, r request) bool {
	anyOperand := func(test func(string) bool) bool {
		return slices.ContainsFunc(filter.operands, func(e expression) bool { return test(e.word) })
	}
	switch kind := strings.TrimPrefix(filter.word, "path-"); kind {
	case "require-all":
		return !slices.ContainsFunc(filter.operands, func(f expression) bool { return !m.matches(f, r) })
	case "literal":
		return anyOperand(func(path string) bool { return r["path"] == path })
	case "subpath":
		return anyOperand(func(path string) bool { return strings.HasPrefix(r["path"]+"/", path+"/") })
	case "regex":
		return anyOperand(func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(r["path"]) })
	case "ipc-posix-name-regex":
		return anyOperand(func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(r["ipc-posix-name"]) })
	case "sysctl-name-prefix", "xpc-service-name-prefix":
		name, isOfKind := r[strings.TrimSuffix(kind, "-prefix")]
		return isOfKind && anyOperand(func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	case "ioctl-command", "fcntl-command":
		return anyOperand(func(value string) bool {
			if _, err := strconv.ParseUint(value, 10, 32); err != nil {
				m.Fatalf("not every release of macOS knows the name %s", value)
			}
			return r[kind] == value
		})
	case "remote", "local":
		protocol, address := filter.operands[0].word, filter.operands[1]
		if protocol == "unix-socket" {
			return r["protocol"] == protocol && m.matches(address, r)
		}
		host, port, _ := strings.Cut(address.word, ":")
		if _, err := strconv.ParseUint(port, 10, 16); err != nil && port != "*" || host != "*" && host != "localhost" {
			m.Fatalf("Seatbelt has no address %q", address.word)
		}
		// Every connection has a local end, which is why such a filter opens them all.
		return r["protocol"] == protocol && (r[kind] == "" || (host == "*" || host == r[kind]) && (port == "*" || port == r["port"]))
	case "target", "sysctl-name", "global-name", "extension", "socket-domain", "iokit-registry-entry-class":
		return anyOperand(func(value string) bool { return r[kind] == value })
	default:
		m.Fatalf("unknown filter %v", filter)
		return false
	}
}

// can judges an action on a path of this machine, which the kernel follows
// link by link before Seatbelt sees it.
func (m model) can(action, path string) bool {
	real, passable := m.follow(path, action != "move")
	operation, known := map[string]string{
		"read": "file-read-data", "list": "file-read-data", "write": "file-write-data",
		"create": "file-write-create", "move": "file-write-unlink", "link": "file-link", "run": "process-exec",
	}[action]
	if !known {
		m.Fatalf("unknown action %q", action)
	}
	return passable && m.allows(operation, request{"path": real})
}

func (m model) follow(path string, followLast bool) (real string, passable bool) {
	if path == "/" {
		return path, true
	}
	folder, passable := m.follow(filepath.Dir(path), true)
	path = filepath.Join(folder, filepath.Base(path))
	if real, err := filepath.EvalSymlinks(path); followLast && err == nil && real != path {
		return real, passable && m.allows("file-read-metadata", request{"path": path})
	}
	return path, passable
}
