package project

import (
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// An entry is one assignment in a git config file. Section and key are in lower case.
type entry struct{ section, subsection, key, value string }

func (e entry) is(section, key string) bool {
	return e.section == section && e.subsection == "" && e.key == key
}

// readConfig follows no include. A file that cannot be read says nothing.
func readConfig(path string) []entry {
	text, _ := fsutil.ReadSmallNoFollow(path, maxConfigSize)
	return parseConfig(string(text))
}

// parseConfig returns the entries up to the first fault.
func parseConfig(text string) []entry {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	var entries []entry
	var current entry
	for ok := true; ok; {
		text = strings.TrimLeft(text, " \t\r\n")
		switch {
		case text == "":
			return entries
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current, text, ok = parseHeader(text[1:])
		default:
			current.key, text = cutName(text)
			current.value, ok = "", current.key != ""
			if rest, assigned := strings.CutPrefix(strings.TrimLeft(text, " \t"), "="); ok && assigned {
				current.value, text, ok = parseValue(rest)
			}
			if ok {
				entries = append(entries, current)
			}
		}
	}
	return entries
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '-' || r == '.' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	})
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

func parseHeader(text string) (header entry, rest string, ok bool) {
	header.section, text = cutName(text)
	if rest, ok = strings.CutPrefix(text, "]"); ok {
		header.section, header.subsection, _ = strings.Cut(header.section, ".")
		return header, rest, true
	}
	if text, ok = strings.CutPrefix(strings.TrimLeft(text, " \t"), `"`); !ok {
		return entry{}, "", false
	}
	var name strings.Builder
	for i := 0; i < len(text) && text[i] != '\n'; i++ {
		if text[i] == '"' {
			header.subsection = name.String()
			rest, ok = strings.CutPrefix(text[i+1:], "]")
			return header, rest, ok
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		name.WriteByte(text[i])
	}
	return entry{}, "", false
}

func parseValue(text string) (value, rest string, ok bool) {
	var out []byte
	var quoted bool
	kept := 0 // the length without trailing blanks
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(out[:kept]), text[i:], !quoted
		case !quoted && (c == ' ' || c == '\t'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			out = append(out, c)
		case i+1 == len(text) || text[i+1] == '\n':
			i++
		default:
			i++
			escape := strings.IndexByte(`ntb"\`, text[i])
			if escape < 0 {
				return "", "", false
			}
			out = append(out, "\n\t\b\"\\"[escape])
		}
		kept = len(out)
	}
	return string(out[:kept]), "", !quoted
}
