package sensitive

import (
	"regexp"
	"strings"
	"sync"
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
