package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// maxCommentedSize bounds the nesting, which the parser of JSON with comments does not.
const maxCommentedSize = 256 << 10

// An Object keeps the order of its members, since for some tools the last rule wins.
// Their values are parsed only when they are needed.
type Object []Member

// A Member is a name and its value as JSON.
type Member struct {
	Name  string
	Value json.RawMessage
}

var errNoObject = errors.New("it does not hold an object")

// UnmarshalJSON takes the last of the members that share a name, as the tools do.
func (o *Object) UnmarshalJSON(content []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return errNoObject
	}
	*o = Object{}
	for places := map[string]int{}; decoder.More(); {
		token, err := decoder.Token()
		name, _ := token.(string)
		if _, isKnown := places[name]; !isKnown {
			places[name], *o = len(*o), append(*o, Member{Name: name})
		}
		if err := errors.Join(err, decoder.Decode(&(*o)[places[name]].Value)); err != nil {
			return err
		}
	}
	return nil
}

// MarshalJSON writes the members in their order.
func (o Object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, member := range o {
		members[i] = slices.Concat(JSON(member.Name), []byte(":"), member.Value)
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// JSON is for values that cannot fail to be written, such as text and what was read as JSON.
func JSON[Value any](value Value) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes())
}

// As returns the zero value for JSON of another kind, or none.
func As[Value any](content json.RawMessage) (value Value) {
	if json.Unmarshal(content, &value) != nil {
		return *new(Value)
	}
	return value
}

// Get returns what lies at a path of names, or nil.
func (o Object) Get(path ...string) json.RawMessage {
	i := o.index(path[0])
	if i < 0 {
		return nil
	} else if len(path) > 1 {
		return As[Object](o[i].Value).Get(path[1:]...)
	}
	return o[i].Value
}

func (o Object) index(name string) int {
	return slices.IndexFunc(o, func(member Member) bool { return member.Name == name })
}

// With returns a copy that has the value at a path of names. A nil value changes nothing.
func (o Object) With(value json.RawMessage, path ...string) Object {
	if value == nil {
		return o
	} else if len(path) > 1 {
		value = JSON(As[Object](o.Get(path[0])).With(value, path[1:]...))
	}
	if i := o.index(path[0]); i >= 0 {
		return slices.Replace(slices.Clone(o), i, i+1, Member{path[0], value})
	}
	return append(slices.Clip(o), Member{path[0], value})
}

// Adding returns a copy in which the list at a path ends with the element.
func (o Object) Adding(element json.RawMessage, path ...string) Object {
	return o.With(JSON(append(As[[]json.RawMessage](o.Get(path...)), element)), path...)
}

// Only returns a copy with the named members alone.
func (o Object) Only(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(member Member) bool { return !slices.Contains(names, member.Name) })
}

// Without returns a copy that lacks the named members.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(member Member) bool { return slices.Contains(names, member.Name) })
}

// Parse reads TOML if the file's name says so, and else JSON, which may have comments.
func Parse(name string, content []byte) (object Object, err error) {
	switch content = bytes.TrimPrefix(content, []byte("\ufeff")); {
	case len(bytes.TrimSpace(content)) == 0:
		return nil, nil
	case isTOML(name):
		table := map[string]any{}
		if err = toml.Unmarshal(content, &table); err == nil {
			content, err = json.Marshal(table)
		}
	case json.Valid(content):
	case len(content) > maxCommentedSize:
		err = fmt.Errorf("it is not plain JSON, and too large for JSON with comments (%d KiB)", maxCommentedSize>>10)
	default:
		if content, err = hujson.Standardize(append(bytes.Clone(content), '\n')); err != nil {
			place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":") // the rest may quote a secret
			err = errors.New("its JSON is broken at " + place)
		}
	}
	if err == nil {
		err = json.Unmarshal(content, &object)
	}
	return object, err
}

func isTOML(name string) bool { return filepath.Ext(name) == ".toml" }

func (o Object) format(name string) ([]byte, error) {
	var text bytes.Buffer
	if !isTOML(name) {
		err := json.Indent(&text, append(JSON(o), '\n'), "", "  ")
		return text.Bytes(), err
	}
	var table map[string]any
	decoder := json.NewDecoder(bytes.NewReader(JSON(o)))
	decoder.UseNumber()
	if err := decoder.Decode(&table); err != nil {
		return nil, err
	}
	err := toml.NewEncoder(&text).SetMarshalJSONNumbers(true).Encode(table)
	return text.Bytes(), err
}
