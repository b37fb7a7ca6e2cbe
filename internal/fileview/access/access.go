// Package access says what a sandbox may do with each path of the host. It does
// no I/O and knows nothing of mounts. Its paths are absolute, clean and pass
// through no link.
package access

import (
	"maps"
	"os"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
)

// A Level is what may be done with a path.
type Level int

// The levels, in rising order.
const (
	None Level = iota
	Read
	Write
)

func (l Level) String() string { return [...]string{"none", "read", "write"}[l] }

// MarshalText gives the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// An Effect is what a rule does to its path and all below it.
type Effect string

// The effects.
const (
	// Grant gives at least the level.
	Grant Effect = "grant"
	// Limit leaves at most the level, whatever is granted.
	Limit Effect = "limit"
	// Private ends the grants made further up. Where the system allows it, the
	// sandbox has a folder of its own there.
	Private Effect = "private"
)

// A Rule is one statement about a path.
type Rule struct {
	Path   string `json:"path"`
	Effect Effect `json:"effect"`
	Level  Level  `json:"level"`
	// Name is the setting ("denyRead") or the built-in reason ("system folder").
	Name   string        `json:"name"`
	Source config.Source `json:"source"`
	// Implicit marks a grant that nobody asked for. On a Private rule, it says
	// that the rule ends only such grants.
	Implicit bool `json:"-"`
}

func (r Rule) String() string { return r.Name + " " + r.Path + " (" + string(r.Source) + ")" }

// A Verdict is the access to one path of the host.
type Verdict struct {
	Level Level `json:"access"`
	// Rule decided it. It is zero where nothing is granted.
	Rule Rule `json:"rule,omitzero"`
	// Private says that the sandbox has something of its own in this place.
	Private bool `json:"private,omitempty"`
}

// Rules is a set of rules. The order of adding matters only to which of two
// equal rules a verdict names. The zero value grants nothing.
type Rules struct {
	byPath map[string][]Rule
	// Globs are limits whose Path is a doublestar pattern. [Rules.At] does not
	// apply them: each existing match is a rule of its own.
	Globs []Rule
}

// Add adds a rule.
func (r *Rules) Add(rule Rule) {
	if r.byPath == nil {
		r.byPath = make(map[string][]Rule, 64)
	}
	r.byPath[rule.Path] = append(r.byPath[rule.Path], rule)
}

// All returns the rules, those of a folder before those inside it.
func (r *Rules) All() []Rule {
	var all []Rule
	for _, path := range slices.Sorted(maps.Keys(r.byPath)) {
		all = append(all, r.byPath[path]...)
	}
	return all
}

// At judges a path.
func (r *Rules) At(path string) Verdict {
	var granted, private Rule
	limit := Rule{Level: Write}
	for end := 1; end <= len(path); end++ {
		if end > 1 && end < len(path) && !os.IsPathSeparator(path[end]) {
			continue
		}
		here := r.byPath[path[:end]]
		if here == nil {
			continue
		}
		for _, rule := range here {
			if rule.Effect == Private && (!rule.Implicit || granted.Implicit || granted.Level == None) {
				granted, private = Rule{}, rule
			}
		}
		for _, rule := range here {
			switch {
			case rule.Effect == Limit && rule.Level < limit.Level:
				limit = rule
			case rule.Effect != Grant:
			case rule.Level > granted.Level, rule.Level == granted.Level && granted.Implicit:
				granted = rule
			}
		}
		if granted.Level > None && limit.Level == None {
			break
		}
	}
	switch {
	case granted.Level > limit.Level:
		return Verdict{Level: limit.Level, Rule: limit}
	case granted.Level > None:
		return Verdict{Level: granted.Level, Rule: granted}
	case limit.Level == None:
		return Verdict{Rule: limit, Private: private.Path != ""}
	}
	return Verdict{Rule: private, Private: private.Path != ""}
}
