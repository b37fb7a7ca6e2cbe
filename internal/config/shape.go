package config

import (
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// A shape reads one kind of value, and describes it as JSON Schema.
type shape[T any] struct {
	read   func(node) (T, error)
	schema func() *schema
}

// parsed is a string that parse turns into a T.
func parsed[T any](parse func(string) (T, error)) shape[T] {
	return refined(plainText(), func(n node, text string) (T, error) {
		value, err := parse(text)
		if err != nil {
			return value, n.errorf("%v", err)
		}
		return value, nil
	})
}

// checkedText is a string that check accepts.
func checkedText(check func(string) error) shape[string] {
	return parsed(func(text string) (string, error) { return text, check(text) })
}

func refined[From, To any](from shape[From], convert func(node, From) (To, error)) shape[To] {
	return shape[To]{schema: from.schema, read: func(n node) (none To, _ error) {
		value, err := from.read(n)
		if err != nil {
			return none, err
		}
		return convert(n, value)
	}}
}

func sourced[T any](of shape[T]) shape[Sourced[T]] {
	return refined(of, func(n node, value T) (Sourced[T], error) { return Sourced[T]{value, n.source()}, nil })
}

func plainText() shape[string] { return shape[string]{node.text, typed("string")} }

func someText() shape[string] {
	return refined(plainText(), func(n node, text string) (string, error) {
		if strings.TrimSpace(text) == "" {
			return "", n.errorf("the string is empty; fill it in or remove it")
		}
		return text, nil
	})
}

func boolean() shape[bool] {
	return shape[bool]{schema: typed("boolean"), read: func(n node) (bool, error) {
		if n.kind() != 't' && n.kind() != 'f' {
			return false, n.wrongType("true or false, without quotes")
		}
		return n.kind() == 't', nil
	}}
}

// An alias is another spelling of a choice. "true" and "false" need no quotes.
type alias[T any] struct {
	word    string
	meaning T
}

func oneOf[T ~string](choices []T, aliases ...alias[T]) shape[T] {
	words := func() (all []string) {
		for _, choice := range choices {
			all = append(all, string(choice))
		}
		return all
	}
	read := func(n node) (T, error) {
		word := n.literal()
		if slices.Contains(choices, T(word)) {
			return T(word), nil
		}
		for _, other := range aliases {
			if other.word == word {
				return other.meaning, nil
			}
		}
		if n.kind() != '"' {
			return "", n.wrongType(`one of "` + strings.Join(words(), `", "`) + `"`)
		}
		return "", n.errorf("unknown value %.80q; %s", word, advice(word, words()))
	}
	return shape[T]{read, func() *schema {
		var described schema
		for _, word := range words() {
			described.Enum = append(described.Enum, word)
		}
		for _, other := range aliases {
			described.Enum = append(described.Enum, other.word)
			if other.word == "true" || other.word == "false" {
				described.Enum = append(described.Enum, other.word == "true")
			}
		}
		return &described
	}}
}

func listOf[T any](item shape[T]) shape[[]T] {
	read := func(n node) ([]T, error) {
		array, ok := n.value.Value.(*hujson.Array)
		if !ok {
			return nil, n.wrongType("a list in [ ]")
		}
		items := make([]T, 0, len(array.Elements))
		for i := range array.Elements {
			if value, err := item.read(node{n.doc, &array.Elements[i], n.key}); err == nil {
				items = append(items, value)
			} else if err := n.passOver(err); err != nil {
				return nil, err
			}
		}
		if len(items) == 0 && len(array.Elements) > 0 {
			return nil, errListed
		}
		return items, nil
	}
	return shape[[]T]{read, func() *schema { return &schema{Type: "array", Items: item.schema()} }}
}

func filled[T any](list shape[[]T]) shape[[]T] {
	checked := refined(list, func(n node, items []T) ([]T, error) {
		if len(items) == 0 {
			return nil, n.errorf("the list needs at least one entry")
		}
		return items, nil
	})
	checked.schema = func() *schema {
		described := list.schema()
		described.MinItems = 1
		return described
	}
	return checked
}

// A named is one member of an object whose keys the user chooses.
type named[T any] struct {
	name string
	Sourced[T]
}

func mapOf[T any](checkName func(string) error, item shape[T]) shape[[]named[T]] {
	read := func(n node) ([]named[T], error) {
		members, err := n.members()
		if err != nil {
			return nil, err
		}
		items := make([]named[T], 0, len(members))
		for _, m := range members {
			var badName error
			if err := checkName(m.name); err != nil {
				badName = errorAt(m.nameAt, "%s: %v", n.key, err)
			}
			if err := n.passOver(badName); err != nil {
				return nil, err
			}
			value, err := item.read(m.node)
			if err == nil && badName == nil {
				items = append(items, named[T]{m.name, Sourced[T]{value, m.nameAt}})
			} else if err := n.passOver(err); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return shape[[]named[T]]{read, func() *schema { return &schema{Type: "object", AdditionalProperties: item.schema()} }}
}

// A field is one key of a record.
type field[R any] struct {
	name     string
	required bool
	read     func(node, *R) error
	schema   func() *schema
}

func optional[R, T any](name string, of shape[T], place func(*R) *T) field[R] {
	return field[R]{name: name, schema: of.schema, read: func(n node, into *R) (err error) {
		*place(into), err = of.read(n)
		return err
	}}
}

func required[R, T any](name string, of shape[T], place func(*R) *T) field[R] {
	f := optional(name, of, place)
	f.required = true
	return f
}

// record is an object with fixed keys.
func record[R any](fields ...field[R]) shape[R] {
	read := func(n node) (result R, _ error) {
		faultsBefore := n.doc.faults.count()
		members, err := n.members()
		if err != nil {
			return result, err
		}
		hasUnknown := false
		for _, m := range members {
			if i := slices.IndexFunc(fields, func(f field[R]) bool { return f.name == m.name }); i >= 0 {
				m.key = joinKey(n.key, m.name)
				err = fields[i].read(m.node, &result)
			} else {
				var names []string
				for _, f := range fields {
					names = append(names, f.name)
				}
				hasUnknown, err = true, errorAt(m.nameAt, "%s: unknown key %.80q; %s", n.key, m.name, advice(m.name, names))
			}
			if err := n.passOver(err); err != nil {
				return result, err
			}
		}
		for _, f := range fields {
			// An unknown key is likely the missing one, misspelt.
			if f.required && !hasUnknown && !slices.ContainsFunc(members, func(m member) bool { return m.name == f.name }) {
				if err := n.passOver(n.errorf("the key %q is missing", f.name)); err != nil {
					return result, err
				}
			}
		}
		if n.doc.faults.count() > faultsBefore {
			return result, errListed
		}
		return result, nil
	}
	return shape[R]{read, func() *schema {
		described := closedObject()
		for _, f := range fields {
			described.Properties[f.name] = f.schema()
			if f.required {
				described.Required = append(described.Required, f.name)
			}
		}
		return described
	}}
}
