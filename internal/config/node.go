package config

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// A node is a value in a document.
type node struct {
	doc   *document
	value *hujson.Value
	// key is the dotted name of the setting that the value belongs to.
	key string
}

// A member is a named value in an object.
type member struct {
	name   string
	nameAt Source
	node
}

func (n node) source() Source    { return n.doc.sourceAt(n.value.StartOffset) }
func (n node) kind() hujson.Kind { return n.value.Value.Kind() }

func (n node) passOver(err error) error { return n.doc.faults.passOver(err) }

func (n node) errorf(format string, args ...any) error {
	problem := fmt.Sprintf(format, args...)
	if n.key != "" {
		problem = n.key + ": " + problem
	}
	return &Error{n.source(), problem}
}

func (n node) wrongType(wanted string) error {
	names := map[hujson.Kind]string{'{': "an object", '[': "a list", '"': "a string", '0': "a number"}
	return n.errorf("expected %s, but found %s", wanted, cmp.Or(names[n.kind()], n.literal()))
}

// literal returns a string's content, or the spelling of any other single value.
// A whole number loses its point, which some programs write.
func (n node) literal() string {
	literal, _ := n.value.Value.(hujson.Literal)
	if literal.Kind() == '0' {
		if whole, fraction, _ := strings.Cut(string(literal), "."); strings.Trim(fraction, "0") == "" {
			return whole
		}
	}
	return unquote(literal)
}

func unquote(literal hujson.Literal) string {
	if literal.Kind() == '"' && bytes.IndexByte(literal, '\\') < 0 {
		return string(literal[1 : len(literal)-1])
	}
	return literal.String()
}

func (n node) text() (string, error) {
	if n.kind() != '"' {
		return "", n.wrongType("a string in double quotes")
	}
	text := n.literal()
	if strings.ContainsRune(text, 0) {
		return "", n.errorf(`a string cannot hold \u0000`)
	}
	return text, nil
}

// members refuses a repeated name.
func (n node) members() ([]member, error) {
	object, ok := n.value.Value.(*hujson.Object)
	if !ok {
		return nil, n.wrongType("an object in { }")
	}
	members := make([]member, len(object.Members))
	seen := make(map[string]int, len(members))
	for i := range object.Members {
		pair := &object.Members[i]
		name := unquote(pair.Name.Value.(hujson.Literal))
		at := n.doc.sourceAt(pair.Name.StartOffset)
		if first, repeated := seen[name]; repeated {
			fault := errorAt(at, "the key %.80q is repeated; merge it with the one on line %d", name, n.doc.lineAt(first))
			if err := n.passOver(fault); err != nil {
				return nil, err
			}
		}
		seen[name] = pair.Name.StartOffset
		members[i] = member{name, at, node{n.doc, &pair.Value, n.key}}
	}
	return members, nil
}

func joinKey(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}
