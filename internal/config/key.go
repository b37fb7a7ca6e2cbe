package config

import (
	"slices"
)

// A key is one setting. Reading, merging, the schema and `config show` all go by it.
type key struct {
	name, about  string
	topLevelOnly bool
	isFollowed   bool
	schema       func() *schema
	// read checks a value and returns what merges it.
	read func(node) (func(*merger), error)
	show func(*Settings) Setting
}

// A draft becomes a key by saying what an edit does to a sandbox that is running.
type draft struct{ key *key }

// followed is for a key that egress puts in force at once.
func (d draft) followed() *key {
	d.key.isFollowed = true
	return d.key
}

// fixedAtLaunch is for a key whose edit gets a notice. See [Settings.Unfollowed].
func (d draft) fixedAtLaunch() *key { return d.key }

func findKey(name string) *key {
	for _, k := range keys() {
		if k.name == name {
			return k
		}
	}
	return nil
}

func newKey[T any](name, about string, of shape[T], merge func(*merger, T), show func(*Settings) Setting) draft {
	return draft{&key{name: name, about: about, schema: of.schema, show: show, read: func(n node) (func(*merger), error) {
		value, err := of.read(n)
		return func(m *merger) { merge(m, value) }, err
	}}}
}

// A scalar is a key with one value, which a later layer replaces.
type scalar[T any] struct {
	shape shape[T]
	place func(*Settings) *T
	// tightens reports whether to is at least as strict as from. If it is nil,
	// a repository's file cannot set the key.
	tightens func(m *merger, from, to T) bool
	// then runs once the value is in place.
	then func(*merger, T)
	// shown gives the value for `config show`, if that is not the value itself.
	shown func(T) any
}

func (s scalar[T]) key(name, about string) draft {
	merge := func(m *merger, value T) {
		if m.role == restricting {
			if s.tightens == nil || !s.tightens(m, *s.place(m.Settings), value) {
				m.ignore()
				return
			}
			if by, isSet := m.setByInvocation[name]; isSet {
				if !s.tightens(m, value, *s.place(m.Settings)) {
					m.noticef("%s: %s is overridden by %s", m.source, name, by)
				}
				return
			}
		}
		*s.place(m.Settings) = value
		m.sources[name] = m.source
		if m.role == invocation {
			m.setByInvocation[name] = m.source
		}
		if s.then != nil {
			s.then(m, value)
		}
	}
	return newKey(name, about, s.shape, merge, func(settings *Settings) Setting {
		value := *s.place(settings)
		if s.shown == nil {
			return single(value, settings.SourceOf(name))
		}
		return single(s.shown(value), settings.SourceOf(name)).withholding(value)
	})
}

func inOrder[T comparable](lenientFirst ...T) func(*merger, T, T) bool {
	return func(_ *merger, from, to T) bool {
		return slices.Index(lenientFirst, from) <= slices.Index(lenientFirst, to)
	}
}

func unchanged[T comparable](_ *merger, from, to T) bool { return from == to }

// permission is a switch that is off by default, and that a repository can only turn off.
func permission(name, about string, place func(*Settings) *bool) draft {
	return scalar[bool]{shape: boolean(), place: place, tightens: inOrder(true, false)}.key(name, about)
}

// grants is a list that adds up, and that a repository's file cannot add to.
func grants[T any](name, about string, of shape[[]T], add func(*merger, []T), show func(*Settings) Setting) draft {
	return newKey(name, about, of, func(m *merger, items []T) {
		if m.role != restricting {
			add(m, items)
		} else if len(items) > 0 {
			m.ignore()
		}
	}, show)
}

// denials is a list that every layer can add to.
func denials[T any](name, about string, of shape[[]T], add func(*merger, []T), show func(*Settings) Setting) draft {
	return newKey(name, about, of, func(m *merger, items []T) {
		if len(items) > 0 {
			m.denies()
			add(m, items)
		}
	}, show)
}

type listKind[T any] func(string, string, shape[[]T], func(*merger, []T), func(*Settings) Setting) draft

func pathList(kind listKind[[]Path], name, about string, of shape[[]Path], place func(*Settings) *[]Path) draft {
	return kind(name, about, listOf(of), func(m *merger, paths [][]Path) {
		*place(m.Settings) = append(*place(m.Settings), slices.Concat(paths...)...)
	}, func(s *Settings) Setting { return showPaths(*place(s)) })
}

// addWords keeps each word once, with the source that named it first.
func addWords(m *merger, name string, list *[]string, words []Sourced[string]) {
	for _, word := range words {
		if id := itemKey(name, word.Value); m.sources[id] == "" {
			m.sources[id] = word.Source
			*list = append(*list, word.Value)
		}
	}
}

// itemKey is where Settings.sources keeps the source of an item that has no field for it.
func itemKey(name, item string) string { return name + " " + item }
