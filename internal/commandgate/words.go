package commandgate

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknown stands, inside a word, for text that is only known at run time. No
// real argument can hold it.
const unknown = "\x00"

// pipePath is what a process substitution expands to.
const pipePath = "/dev/fd/" + unknown

func isKnown(word string) bool { return !strings.Contains(word, unknown) }

// programName drops the folder, and folds case as macOS and Windows do.
func programName(word string) string {
	return strings.TrimSuffix(strings.ToLower(word[strings.LastIndexByte(word, '/')+1:]), ".exe")
}

// oneOf reports whether word is in a list whose items are separated by spaces.
func oneOf(word, list string) bool {
	for item := range strings.SplitSeq(list, " ") {
		if item == word {
			return list != ""
		}
	}
	return false
}

// arguments returns the words as a program would get them.
func (f *findings) arguments(words []*syntax.Word) []string {
	var args []string
	for _, word := range words {
		split := *word
		braces := 0
		for _, part := range word.Parts {
			if lit, ok := part.(*syntax.Lit); ok {
				braces += strings.Count(lit.Value, "{")
			}
		}
		if braces > maxDepth {
			f.refuseDepth()
			return nil
		}
		if braces > 0 {
			syntax.SplitBraces(&split)
		}
		expanded := f.expand(split.Parts)
		if len(expanded) > 1 && word.Lit() != "" { // with no quotes, an empty word vanishes
			expanded = slices.DeleteFunc(expanded, func(arg string) bool { return arg == "" })
		}
		args = append(args, expanded...)
	}
	return args
}

// expand removes quotes and expands lists in braces.
func (f *findings) expand(parts []syntax.WordPart) []string {
	brace := slices.IndexFunc(parts, func(part syntax.WordPart) bool {
		list, ok := part.(*syntax.BraceExp)
		return ok && !list.Sequence
	})
	if brace < 0 {
		return []string{unquote(parts)}
	}
	var words []string
	head, tails := unquote(parts[:brace]), f.expand(parts[brace+1:])
	for _, element := range parts[brace].(*syntax.BraceExp).Elems {
		for _, middle := range f.expand(element.Parts) {
			for _, tail := range tails {
				if !f.chargeExpansion(len(head) + len(middle) + len(tail) + 1) {
					return nil
				}
				words = append(words, head+middle+tail)
			}
		}
	}
	return words
}

func unquote(parts []syntax.WordPart) string {
	var text strings.Builder
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			writeBare(&text, part.Value, i == len(parts)-1)
		case *syntax.SglQuoted:
			if part.Dollar {
				writeEscapes(&text, part.Value)
			} else {
				text.WriteString(part.Value)
			}
		case *syntax.DblQuoted:
			writeQuoted(&text, part.Parts, "$`\\\"")
		case *syntax.ProcSubst:
			text.WriteString(pipePath)
		default:
			text.WriteString(unknown)
		}
	}
	return text.String()
}

// writeBare writes unquoted text, in which patterns stand for unknown names.
func writeBare(text *strings.Builder, bare string, endsWord bool) {
	lastBracket := strings.LastIndexByte(bare, ']')
	for i := 0; i < len(bare); i++ {
		switch char := bare[i]; {
		case char == '\\' && i+1 < len(bare):
			i++
			text.WriteByte(bare[i])
		case char == '[' && lastBracket > i:
			i += strings.IndexByte(bare[i:], ']')
			text.WriteString(unknown)
		case char == '*', char == '?', char == '[' && !endsWord:
			text.WriteString(unknown)
		case char == '~' && (text.Len() == 0 || i > 0 && (bare[i-1] == '=' || bare[i-1] == ':')):
			// A home folder starts with a slash, so this is no option.
			text.WriteString("/" + unknown)
		default:
			text.WriteByte(char)
		}
	}
}

// writeQuoted writes the inside of double quotes or of a here-document.
func writeQuoted(text *strings.Builder, parts []syntax.WordPart, escapable string) {
	for _, part := range parts {
		lit, ok := part.(*syntax.Lit)
		if !ok {
			text.WriteString(unknown)
			continue
		}
		for i := 0; i < len(lit.Value); i++ {
			if lit.Value[i] == '\\' && i+1 < len(lit.Value) && strings.IndexByte(escapable, lit.Value[i+1]) >= 0 {
				i++
			}
			text.WriteByte(lit.Value[i])
		}
	}
}

// writeEscapes writes the inside of $'...'. An escape that Go lacks leaves the rest unknown.
func writeEscapes(text *strings.Builder, escaped string) {
	for escaped != "" {
		if escaped[0] != '\\' {
			text.WriteByte(escaped[0])
			escaped = escaped[1:]
			continue
		}
		char, isRune, rest, err := strconv.UnquoteChar(escaped, '\'')
		switch {
		case err != nil:
			text.WriteString(unknown)
			return
		case isRune:
			text.WriteRune(char)
		default:
			text.WriteByte(byte(char))
		}
		escaped = rest
	}
}

// hereText returns what a here-document or here-string feeds to its command.
func hereText(redirect *syntax.Redirect) string {
	if redirect.Op == syntax.WordHdoc {
		return unquote(redirect.Word.Parts)
	}
	if redirect.Hdoc == nil {
		return ""
	}
	escapable := "$`\\"
	if delimiter := redirect.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		escapable = ""
	}
	var text strings.Builder
	writeQuoted(&text, redirect.Hdoc.Parts, escapable)
	return text.String()
}
