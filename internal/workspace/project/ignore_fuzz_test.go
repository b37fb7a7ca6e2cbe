package project

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

// The globs are matched with no further check.
func FuzzIgnorePatternsAreValidGlobs(f *testing.F) {
	for _, line := range []string{"/a/**", `!{a,b}\ `, "[[:alpha:]]", "[", "# note"} {
		f.Add(line, "a/b")
	}
	f.Fuzz(func(t *testing.T, line, name string) {
		pattern, ok := parseIgnorePattern(line)
		if !ok {
			return
		}
		if !doublestar.ValidatePattern(pattern.glob) || pattern.negated != strings.HasPrefix(line, "!") {
			t.Fatalf("%q gives %+v", line, pattern)
		}
		doublestar.MatchUnvalidated(pattern.glob, name) // it must end
	})
}
