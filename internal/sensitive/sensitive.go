// Package sensitive guesses whether a variable or a setting holds a secret.
package sensitive

import (
	"slices"
	"strings"
)

var (
	// secretEndings also catch run-together names, such as PGPASSWORD.
	secretEndings = [...]string{"TOKEN", "TOKENS", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "AUTHKEY", "SSHPASS"}
	secretWords   = [...]string{"KEY", "KEYS", "PASS", "PW", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "DSN", "JWT", "BEARER", "WEBHOOK", "MNEMONIC", "SALT", "OTP"}
	tokenPrefixes = [...]string{
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_",
		"xoxb-", "xoxp-", "xoxa-", "xapp-", "AKIA", "ASIA", "AIza", "ya29.", "npm_", "pypi-", "hf_", "hvs.", "dop_v1_", "dckr_pat_", "AGE-SECRET-KEY-", "eyJ",
	}
)

const minTokenLength = 20

// Pair reports whether a named value looks secret, by either.
func Pair(name, value string) bool { return secretName(strings.ToUpper(name), value) || Value(value) }

// secretName judges a name in capitals by its words, so that AUTHOR and KEYBOARD pass.
func secretName(name, value string) bool {
	if name == "PWD" || strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
		return false
	}
	// A switch holds no secret, nor does a count such as MAX_TOKENS.
	if slices.Contains([]string{"", "0", "1", "true", "false"}, value) || strings.HasSuffix(name, "_TOKENS") && strings.Trim(value, "0123456789") == "" {
		return false
	}
	if strings.HasSuffix(name, "_PWD") || name == "BW_SESSION" || strings.HasPrefix(name, "OP_SESSION_") {
		return true
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		if slices.Contains(secretWords[:], word) || slices.ContainsFunc(secretEndings[:], func(ending string) bool { return strings.HasSuffix(word, ending) }) {
			return true
		}
	}
	return false
}

// Value reports whether a text looks secret, whatever its name.
func Value(value string) bool {
	if len(value) < 8 {
		return false
	}
	if strings.Contains(value, "PRIVATE KEY") || hasURLSecret(value) {
		return true
	}
	lower := strings.ToLower(value)
	for _, mark := range []string{"password=", "passwd=", ";pwd=", "secret=", "token=", "apikey=", "api_key=", "accountkey=", "authorization:", "hooks.slack.com/"} {
		if strings.Contains(lower, mark) {
			return true
		}
	}
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ' ' || r == '=' || r == ',' || r == '"' || r == '\'' || r == '\n' }) {
		if isToken(word) {
			return true
		}
	}
	return false
}

func isToken(word string) bool {
	return len(word) >= minTokenLength && strings.ContainsAny(word, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
		slices.ContainsFunc(tokenPrefixes[:], func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

// hasURLSecret finds a URL with a password, or with a user name long enough to be a token.
func hasURLSecret(text string) bool {
	for {
		var found bool
		if _, text, found = strings.Cut(text, "://"); !found {
			return false
		}
		authority := text
		if end := strings.IndexAny(text, "/ \n"); end >= 0 {
			authority = text[:end]
		}
		if at := strings.LastIndexByte(authority, '@'); at >= minTokenLength || at > 0 && strings.Contains(authority[:at], ":") {
			return true
		}
	}
}
