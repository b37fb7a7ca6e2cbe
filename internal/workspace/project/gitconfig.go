package project

import (
	"fmt"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A Setting is one assignment in a git config file. Section and Key are in lower case.
type Setting struct {
	Section, Subsection, Key, Value string
	// Bare says that there is no equals sign, which means true where an empty value means false.
	Bare bool
}

// Name is the setting's name as `git config` prints it.
func (e Setting) Name() string {
	if e.Subsection == "" {
		return e.Section + "." + e.Key
	}
	return e.Section + "." + e.Subsection + "." + e.Key
}

// IsTrue reads the value as a switch.
func (e Setting) IsTrue() bool {
	return e.Bare || !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(e.Value))
}

// DemandsSignature reports whether the setting makes git sign, or check a signature.
func (e Setting) DemandsSignature() bool {
	return e.IsTrue() && slices.Contains([]string{"gpgsign", "forcesignannotated", "verifysignatures"}, e.Key) && e.Subsection == ""
}

// FormatConfig returns a config file that holds these settings.
func FormatConfig(settings []Setting) []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text []byte
	for i, s := range settings {
		switch {
		case i > 0 && s.Section == settings[i-1].Section && s.Subsection == settings[i-1].Subsection:
		case s.Subsection == "":
			text = fmt.Appendf(text, "[%s]\n", s.Section)
		default:
			text = fmt.Appendf(text, "[%s \"%s\"]\n", s.Section, escape.Replace(s.Subsection))
		}
		if s.Bare {
			text = fmt.Appendf(text, "\t%s\n", s.Key)
		} else {
			text = fmt.Appendf(text, "\t%s = \"%s\"\n", s.Key, escape.Replace(s.Value))
		}
	}
	return text
}

func (e Setting) is(section, key string) bool {
	return e.Section == section && e.Subsection == "" && e.Key == key
}

// readConfig follows no include. A file that cannot be read says nothing.
func readConfig(path string) []Setting {
	text, _ := fsutil.ReadSmallNoFollow(path, maxConfigSize)
	return parseConfig(string(text))
}

// parseConfig returns the settings up to the first fault.
func parseConfig(text string) []Setting { return ParseConfig(text).Settings }

// A Config is a git config file as far as its first fault.
type Config struct {
	Settings []Setting
	// Faulty says that there is more, which git may read otherwise.
	Faulty bool
	text   string
	// spans holds the start and the end of each setting in the text.
	spans [][2]int
}

// ParseConfig follows no include.
func ParseConfig(whole string) (c Config) {
	// git would cut a name short at a NUL, and so read another key.
	whole, _, c.Faulty = strings.Cut(strings.ReplaceAll(strings.TrimPrefix(whole, "\ufeff"), "\r\n", "\n"), "\x00")
	var current Setting
	for text, ok := whole, true; ; {
		text = strings.TrimLeft(text, " \t\r\n")
		start := len(whole) - len(text)
		switch {
		case text == "":
			c.text = whole
			return c
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current, text, ok = parseHeader(text[1:])
		default:
			current.Key, text = cutName(text)
			current.Value, current.Bare, ok = "", true, current.Key != ""
			if rest, assigned := strings.CutPrefix(strings.TrimLeft(text, " \t"), "="); ok && assigned {
				current.Bare = false
				current.Value, text, ok = parseValue(rest)
			}
			if ok {
				c.Settings, c.spans = append(c.Settings, current), append(c.spans, [2]int{start, len(whole) - len(text)})
			}
		}
		if !ok {
			c.text, c.Faulty = whole[:start], true
			return c
		}
	}
}

// Without returns the text, less some of its settings and all from the first fault on.
func (c Config) Without(isDropped func(Setting) bool) string {
	var kept strings.Builder
	from := 0
	for i, each := range c.Settings {
		if isDropped(each) {
			kept.WriteString(c.text[from:c.spans[i][0]])
			from = c.spans[i][1]
		}
	}
	return kept.String() + c.text[from:]
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '-' || r == '.' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	})
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

func parseHeader(text string) (header Setting, rest string, ok bool) {
	header.Section, text = cutName(text)
	if rest, ok = strings.CutPrefix(text, "]"); ok {
		header.Section, header.Subsection, _ = strings.Cut(header.Section, ".")
		return header, rest, true
	}
	if text, ok = strings.CutPrefix(strings.TrimLeft(text, " \t"), `"`); !ok {
		return Setting{}, "", false
	}
	var name strings.Builder
	for i := 0; i < len(text) && text[i] != '\n'; i++ {
		if text[i] == '"' {
			header.Subsection = name.String()
			rest, ok = strings.CutPrefix(text[i+1:], "]")
			return header, rest, ok
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		name.WriteByte(text[i])
	}
	return Setting{}, "", false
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
