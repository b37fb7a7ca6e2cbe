package sandbox

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// restOfCharacter lets one wildcard cover a whole character, whether Seatbelt
// counts bytes or not, and its accents. It may cover more, which only denies more.
const restOfCharacter = "[^ -~]*"

// globExpression turns a glob into a regular expression for the matches and all
// below them. Seatbelt's have no flags, so both cases of each letter are spelled out.
func globExpression(glob string) (string, error) {
	if !utf8.ValidString(glob) {
		return "", errors.New("macOS has no file names that are not UTF-8")
	}
	var out strings.Builder
	out.WriteString("^")
	for segment := range strings.SplitSeq(strings.TrimPrefix(norm.NFC.String(glob), "/"), "/") {
		if segment == "**" {
			out.WriteString("(/[^/]+)*")
			continue
		}
		out.WriteString("/")
		for rest := []rune(segment); len(rest) > 0; rest = rest[1:] {
			switch rest[0] {
			case '*':
				out.WriteString("[^/]*")
			case '?':
				out.WriteString("[^/]" + restOfCharacter)
			case '{':
				return "", errors.New("a glob here takes no braces; give each alternative by itself")
			case '[':
				end := slices.Index(rest, ']')
				class, err := classExpression(rest[1:max(end, 1)])
				if err != nil {
					return "", err
				}
				out.WriteString(class)
				rest = rest[end:]
			case '\\':
				if rest = rest[1:]; len(rest) == 0 {
					return "", errors.New(`a name in the glob ends in \`)
				}
				fallthrough
			default:
				out.WriteString(anySpelling(rest[0]))
			}
		}
	}
	return out.String() + "(/|$)", nil
}

// anySpelling matches a character in either case, composed or not.
func anySpelling(r rune) string {
	if r < utf8.RuneSelf {
		if unicode.IsLetter(r) {
			return "[" + string(unicode.ToUpper(r)) + string(unicode.ToLower(r)) + "]"
		}
		return regexp.QuoteMeta(string(r))
	}
	var spellings []string
	for other := unicode.SimpleFold(r); ; other = unicode.SimpleFold(other) {
		spellings = append(spellings, regexp.QuoteMeta(string(other)), regexp.QuoteMeta(norm.NFD.String(string(other))))
		if other == r {
			slices.Sort(spellings)
			return "(" + strings.Join(slices.Compact(spellings), "|") + ")"
		}
	}
}

// classExpression takes only what every dialect of regular expression reads alike.
func classExpression(class []rune) (string, error) {
	negated := len(class) > 0 && (class[0] == '!' || class[0] == '^')
	if negated {
		class = class[1:]
	}
	if len(class) == 0 {
		return "", errors.New("a [ in the glob is empty or not closed")
	}
	var members []rune
	for ; len(class) > 0; class = class[1:] {
		first, last := class[0], class[0]
		if len(class) > 2 && class[1] == '-' {
			last, class = class[2], class[2:]
		}
		if first > last {
			return "", fmt.Errorf("the range %c-%c in the glob runs backwards", first, last)
		}
		for r := first; r <= last; r++ {
			if r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-+~ ", r) {
				return "", fmt.Errorf("a [...] on macOS cannot hold %q; use {a,b} or ? instead", r)
			}
			if members = append(members, r); !negated {
				members = append(members, unicode.ToUpper(r), unicode.ToLower(r))
			}
		}
	}
	slices.Sort(members)
	set, hasDash := string(slices.Compact(members)), slices.Contains(members, '-')
	if hasDash {
		set = strings.ReplaceAll(set, "-", "") + "-"
	}
	if negated {
		return "[^/" + set + "]" + restOfCharacter, nil
	}
	return "[" + set + "]", nil
}
