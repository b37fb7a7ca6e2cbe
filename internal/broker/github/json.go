package github

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxJSONDepth  = 64
	maxJSONValues = 100_000 // a body with more, or deeper, is refused
)

// An Object is the strings, objects and false values in a JSON object. Keys are matched exactly.
type Object struct {
	text    string
	isFalse bool
	members map[string]Object
}

// Get returns the member at a path of keys, and the zero Object if there is none.
func (o Object) Get(keys ...string) Object {
	for _, key := range keys {
		o = o.members[key]
	}
	return o
}

// Has reports whether the key is there, whatever its value.
func (o Object) Has(key string) bool {
	_, ok := o.members[key]
	return ok
}

// HasOnly reports whether there is no other key. Some servers would take "Operation" for "operation".
func (o Object) HasOnly(keys ...string) bool {
	for key := range o.members {
		if !slices.Contains(keys, key) {
			return false
		}
	}
	return true
}

// spellings counts the keys that a server which ignores case would take for key.
func (o Object) spellings(key string) (count int) {
	for other := range o.members {
		if strings.EqualFold(other, key) {
			count++
		}
	}
	return count
}

// sole is Get for a key that has no other spelling beside it.
func (o Object) sole(key string) Object {
	if o.spellings(key) != 1 {
		return Object{}
	}
	return o.Get(key)
}

// Text returns the value if it is a string, and else "".
func (o Object) Text() string { return o.text }

// ParseObject reads one JSON object. It refuses repeated keys, because parsers
// disagree on which of them counts.
func ParseObject(body []byte) (Object, error) {
	if !utf8.Valid(body) || !json.Valid(body) {
		return Object{}, errors.New("its body is not JSON")
	}
	reader := objectReader{decoder: json.NewDecoder(bytes.NewReader(body))}
	reader.decoder.UseNumber()
	object, err := reader.value(0)
	if err == nil && object.members == nil {
		err = errors.New("its body is not one JSON object")
	}
	return object, err
}

type objectReader struct {
	decoder *json.Decoder
	values  int
}

func (r *objectReader) value(depth int) (Object, error) {
	if r.values++; r.values > maxJSONValues || depth > maxJSONDepth {
		return Object{}, fmt.Errorf("its body has more than %d values or %d levels", maxJSONValues, maxJSONDepth)
	}
	token, err := r.decoder.Token()
	opening, isContainer := token.(json.Delim)
	if err != nil || !isContainer {
		text, _ := token.(string)
		return Object{text: text, isFalse: token == false}, err
	}
	var object Object
	if opening == '{' {
		object.members = map[string]Object{}
	}
	for r.decoder.More() {
		var key Object
		if opening == '{' {
			if key, err = r.value(depth); err != nil {
				return Object{}, err
			}
			if object.Has(key.text) {
				return Object{}, errors.New("its body repeats a key")
			}
		}
		member, err := r.value(depth + 1)
		if err != nil {
			return Object{}, err
		}
		if opening == '{' {
			object.members[key.text] = member
		}
	}
	_, err = r.decoder.Token()
	return object, err
}
