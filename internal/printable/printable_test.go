package printable

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" 日本 \`: `plain "é" 日本 \`,
		"a\r\n\tb":       `a\r\n\tb`,
		"\x1b[2J\x7f":    `\x1b[2J\x7f`,
		"\u009b\u202e":   `\u009b\u202e`,
		"\xff\xc3":       `\xff\xc3`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestCommand(t *testing.T) {
	got := Command([]string{"git", "-m", "two words", "", "it's", "a\nb", `a\nb`})
	if want := `git -m "two words" "" "it's" "a\nb" "a\\nb"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzLine(f *testing.F) {
	f.Add("a\x1b]0;title\a\xff\ufffd\u2028")
	f.Fuzz(func(t *testing.T, text string) {
		for _, shown := range []string{Line(text), Command([]string{text})} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(c rune) bool { return !strconv.IsPrint(c) }) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
	})
}
