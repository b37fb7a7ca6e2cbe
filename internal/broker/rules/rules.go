// Package rules judges requests by method and path, and pushes by ref.
//
// Order never matters. Among the rules that match, a narrower one is an
// exception to a wider one, and the strictest of the rest decides.
package rules

import (
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
)

// A Ruling is a choice and the rule behind it.
type Ruling struct {
	Choice config.Choice
	Rule   string
	Source config.Source
}

// Stricter returns the stricter of the two, and r if they are alike.
func (r Ruling) Stricter(other Ruling) Ruling {
	if r.Choice.Stricter(other.Choice) != r.Choice {
		return other
	}
	return r
}

type rule[R any] interface {
	ruling() Ruling
	tightensOnly() bool
	// covers reports whether the rule is sure to match all that the other does.
	covers(R) bool
}

// decide weighs the rules that match. A rule that only tightens neither has
// exceptions nor is one, nor does it displace the fallback: adding it can never allow more.
func decide[R rule[R]](matching []R, fallback Ruling) Ruling {
	var chosen, floor Ruling
	for _, wide := range matching {
		isException := func(narrow R) bool { return !narrow.tightensOnly() && wide.covers(narrow) && !narrow.covers(wide) }
		if wide.tightensOnly() {
			floor = floor.Stricter(wide.ruling())
		} else if !slices.ContainsFunc(matching, isException) {
			chosen = chosen.Stricter(wide.ruling())
		}
	}
	if chosen.Choice == "" {
		chosen = fallback
	}
	return chosen.Stricter(floor)
}

// wildcard matches items against a pattern in which a star stands for any run of them.
func wildcard[T comparable](pattern, items []T, star T, matches func(pattern, item T) bool) bool {
	p, i, lastStar, resume := 0, 0, -1, 0
	for i < len(items) {
		switch {
		case p < len(pattern) && pattern[p] == star:
			lastStar, resume = p, i
			p++
		case p < len(pattern) && matches(pattern[p], items[i]):
			p++
			i++
		case lastStar >= 0:
			resume++
			p, i = lastStar+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(item T) bool { return item != star })
}

func matchText(pattern, text string) bool {
	return wildcard([]byte(pattern), []byte(text), '*', func(a, b byte) bool { return a == b })
}

func matchFolded(pattern, text string) bool {
	return matchText(strings.ToLower(pattern), strings.ToLower(text))
}
