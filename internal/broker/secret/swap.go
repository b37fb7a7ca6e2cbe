package secret

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// A Placeholder stands for a secret inside a sandbox. It needs no quoting anywhere.
type Placeholder string

// NewPlaceholder returns a random placeholder.
func NewPlaceholder() Placeholder { return Placeholder("egressbox_" + rand.Text()) }

// FixedPlaceholder returns the one that an operator can give to clients in advance.
func FixedPlaceholder(variable string) Placeholder { return Placeholder("egressbox_" + variable) }

// In reports whether [Placeholder.Swap] would change header.
func (p Placeholder) In(header http.Header) bool {
	return len(p.Swap(header.Clone(), "")) > 0
}

// Swap puts secret wherever the placeholder is presented as a credential. It
// returns each spelling of the secret that it wrote.
func (p Placeholder) Swap(header http.Header, secret string) (spellings []string) {
	for name, values := range header {
		if !carriesCredential(name) {
			continue
		}
		for i, value := range values {
			scheme, token := "", value
			if space := strings.LastIndexByte(value, ' '); space >= 0 {
				scheme, token = value[:space+1], value[space+1:]
			}
			if token == string(p) {
				values[i] = scheme + secret
				spellings = append(spellings, secret)
			} else if pair, ok := p.swapBasic(token, secret); ok && strings.EqualFold(scheme, "Basic ") {
				values[i] = scheme + pair
				spellings = append(spellings, secret, strings.TrimRight(pair, "="))
			}
		}
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

func (p Placeholder) swapBasic(encoded, secret string) (string, bool) {
	pair, err := base64.StdEncoding.DecodeString(encoded)
	user, password, _ := strings.Cut(string(pair), ":")
	switch {
	case err != nil:
		return "", false
	case password == string(p):
		password = secret
	case user == string(p):
		user = secret
	default:
		return "", false
	}
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password)), true
}

// carriesCredential leaves out the headers that servers log, store or repeat,
// such as User-Agent, Origin and object metadata.
func carriesCredential(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(c rune) bool { return c == '-' || c == '_' })
	hasAny := func(wanted ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
	}
	return hasAny("authorization", "auth", "key", "apikey", "token", "secret") &&
		!hasAny("idempotency", "meta", "websocket", "proxy")
}
