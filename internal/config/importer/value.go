package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A value is part of the other tool's file. One that is absent or null reads as
// empty. One of the wrong type fails the import, since it may have been a denial.
type value struct {
	*job
	// key is its dotted name.
	key string
	raw any
	// seen holds the members that have been asked for.
	seen map[string]bool
}

func (v value) child(key string, raw any) value { return value{v.job, key, raw, map[string]bool{}} }

func as[T any](v value, wanted string) T {
	typed, ok := v.raw.(T)
	if !ok && v.raw != nil {
		v.failf("%s: expected %s; correct that, and import again", cmp.Or(v.key, "the top level"), wanted)
	}
	return typed
}

func (v value) object() map[string]any { return as[map[string]any](v, "keys with values") }
func (v value) text() string           { return as[string](v, "a string") }
func (v value) isTrue() bool           { return as[bool](v, "true or false, without quotes") }
func (v value) isFalse() bool          { return v.raw != nil && !v.isTrue() }
func (v value) names() []string        { return slices.Sorted(maps.Keys(v.object())) }

func (v value) isObject() bool {
	_, ok := v.raw.(map[string]any)
	return ok
}

func (v value) get(name string) value {
	v.seen[name] = true
	return v.child(strings.TrimPrefix(v.key+"."+name, "."), v.object()[name])
}

func (v value) items() (items []value) {
	for _, item := range as[[]any](v, "a list") {
		if item != nil {
			items = append(items, v.child(v.key, item))
		}
	}
	return items
}

// oneOf returns "" for an absent value.
func (v value) oneOf(choices ...string) string {
	word := v.text()
	if v.raw != nil && !slices.Contains(choices, word) {
		v.failf("%s: unknown value %.80q; expected one of %s", v.key, word, strings.Join(choices, ", "))
	}
	return word
}

// isSet is false for what says nothing: false, zero, or an empty string, list or object.
func (v value) isSet() bool {
	switch raw := v.raw.(type) {
	case nil:
		return false
	case map[string]any:
		for _, member := range raw {
			if (value{raw: member}).isSet() {
				return true
			}
		}
		return false
	case []any:
		return len(raw) > 0
	default:
		return !slices.Contains([]any{false, "", 0, int64(0), 0.0}, v.raw)
	}
}

// An entry is a rule or a path, with the key that held it.
type entry struct{ key, text string }

func (e entry) String() string { return fmt.Sprintf("%s %.80q", e.key, e.text) }

func (v value) entry() entry { return entry{v.key, strings.TrimSpace(v.text())} }

func (v value) entries() (entries []entry) {
	for _, item := range v.items() {
		if e := item.entry(); e.text != "" {
			entries = append(entries, e)
		}
	}
	return entries
}

// skip passes in silence over members that say nothing about access.
func (v value) skip(names ...string) {
	for _, name := range names {
		v.seen[name] = true
	}
}

// leaveOut names the members that are set, and whose loss widens nothing.
func (v value) leaveOut(why string, names ...string) {
	var keys []string
	for _, name := range names {
		if member := v.get(name); member.isSet() {
			keys = append(keys, member.key)
		}
	}
	if len(keys) > 0 {
		v.notef("%s: left out; %s", strings.Join(keys, ", "), why)
	}
}

// unseen passes over the keys that people use for comments.
func (v value) unseen() []string {
	return slices.DeleteFunc(v.names(), func(name string) bool {
		return v.seen[name] || strings.IndexAny(name, "$/_#") == 0 || name == "comment" || name == "description"
	})
}

// leaveOutRest names the members that nobody has asked for.
func (v value) leaveOutRest(why string) {
	names := v.unseen()
	for i, name := range names {
		names[i] = v.get(name).key
	}
	if len(names) > 0 {
		v.notef("%s: left out; %s", strings.Join(names, ", "), why)
	}
}

// overlaid returns v with the members of over in place of its own, at every depth.
func (v value) overlaid(over value) value { return v.child(v.key, overlay(v.raw, over.raw)) }

func overlay(under, over any) any {
	lower, isObject := under.(map[string]any)
	upper, isAlsoObject := over.(map[string]any)
	if over == nil {
		return under
	} else if !isObject || !isAlsoObject {
		return over
	}
	merged := maps.Clone(lower)
	for name, member := range upper {
		merged[name] = overlay(lower[name], member)
	}
	return merged
}
