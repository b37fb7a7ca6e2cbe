// Package printable keeps hostile text from acting on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line returns text with each control character, invisible character and
// invalid byte written as an escape, so that it stays one line of plain text.
func Line(text string) string {
	var line strings.Builder
	for len(text) > 0 {
		char, size := utf8.DecodeRuneInString(text)
		if char != utf8.RuneError && strconv.IsPrint(char) {
			line.WriteRune(char)
		} else {
			quoted := strconv.Quote(text[:size])
			line.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return line.String()
}

// Command returns the words on one line, quoted where a reader could not
// otherwise tell where they begin and end.
func Command(words []string) string {
	shown := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, ` "'\`) || Line(word) != word {
			word = strconv.Quote(word)
		}
		shown[i] = word
	}
	return strings.Join(shown, " ")
}
