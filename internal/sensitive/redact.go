package sensitive

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Redacted stands where a secret was.
const Redacted = "REDACTED"

// secretPattern's groups match what comes before a secret. A variable or a wildcard is none.
var secretPattern = sync.OnceValue(func() *regexp.Regexp {
	const literal = `[\w.~+/%=-]{8,}`
	return regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*-----` +
		`|(://[^\s/:@]*:)[^\s/@$*{]+(@)|(://)[\w-]{20,}(@)` +
		`|((?i:token|secret|passw(?:or)?d|[?&_-]key|apikey)=["']?|(?i:--[\w-]*(?:token|secret|password|api-?key)) +["']?|(?i:bearer|authorization: (?:basic|token)|api-key:) +)` + literal +
		`|(hooks\.slack\.com/|/api/webhooks/)[\w/-]+`)
})

var wordPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w.-]{20,}`) })

// Redact returns a command, an address or other text with what looks like a secret in it replaced.
func Redact(text string) string {
	text = secretPattern().ReplaceAllString(text, "${1}${3}${5}${6}"+Redacted+"${2}${4}")
	return wordPattern().ReplaceAllStringFunc(text, func(word string) string {
		if isToken(word) {
			return Redacted
		}
		return word
	})
}

// Setting reports whether a setting's name, such as apiKey or --client-secret, says that its value is secret.
func Setting(name string) bool {
	name = strings.NewReplacer("_", "", "-", "").Replace(strings.ToUpper(name))
	for _, ending := range secretEndings {
		if strings.HasSuffix(name, ending) && !strings.HasSuffix(ending, "NS") && !strings.HasPrefix(ending, "CREDENTIAL") {
			return true
		}
	}
	return false
}

var urlPathPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(//[^/\s"',|]+)(/[^\s"',|?#]*)`) })

// RedactPaths replaces what looks like a token in the paths of the URLs in a text. Some registries sign their users in so.
func RedactPaths(text string) string {
	return urlPathPattern().ReplaceAllStringFunc(text, func(address string) string {
		parts := urlPathPattern().FindStringSubmatch(address)
		segments := strings.Split(parts[2], "/")
		for i := 1; i < len(segments); i++ {
			if isPathToken(segments[i-1], segments[i]) {
				segments[i] = Redacted
			}
		}
		return parts[1] + strings.Join(segments, "/")
	})
}

// isPathToken passes over a UUID with no telling word before it, since feeds are named by those.
func isPathToken(before, segment string) bool {
	const minLength, minHexLength = 16, 32
	isOdd := func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '-' && c != '_' }
	switch {
	case isToken(segment):
		return true
	case len(segment) < minLength || strings.ContainsFunc(segment, isOdd):
		return false
	case slices.Contains([]string{"auth", "priv", "t", "token"}, before), len(segment) >= minHexLength && strings.Trim(segment, "0123456789abcdefABCDEF") == "":
		return true
	}
	// Random text starts a new word far more often than a name does.
	starts, previous := 0, '-'
	for _, c := range segment {
		if unicode.IsLower(previous) && unicode.IsUpper(c) || unicode.IsLetter(previous) && unicode.IsDigit(c) || unicode.IsDigit(previous) && unicode.IsLetter(c) {
			starts++
		}
		previous = c
	}
	return segment != strings.ToLower(segment) && segment != strings.ToUpper(segment) && starts*4 >= len(segment)
}
