package packagetool

import (
	"bytes"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/sensitive"
)

// A dialect says what a tool's keys mean. Each list is of words, as [plain] spells them.
type dialect struct {
	// hostOnly name the host's folders, proxies and sign-in helpers.
	hostOnly string
	// authorities name a file of certificates.
	authorities string
	// registries hold URLs, or a table of them.
	registries string
	// addresses may hold a registry's URL too, which is noted in another way.
	addresses string
	// registryPrefix starts each value that counts among them.
	registryPrefix string
	// reference opens a reference to a variable, where the tool expands those.
	reference string
}

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	userInfoPattern  = lazyPattern(`(?i)(https?://)([^/\s]*)@([^/\s"',|]*)`)
	webURLPattern    = lazyPattern(`(?i)https?://[^\s"',|]+`)
	referencePattern = lazyPattern(`\$\{(?:env\.)?(\w+)(\?|:?-[^}]*)?\}`)
	datePattern      = lazyPattern(`^\d{4}-\d\d-\d\d`)
)

// plain spells store-dir, storeDir and STORE_DIR alike.
func plain(key string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune(`-_[]"`, c) {
			return -1
		}
		return unicode.ToLower(c)
	}, key)
}

func among(key, words string) bool { return slices.Contains(strings.Fields(words), plain(key)) }

// isSecretKey also finds the words in a name such as signingKey.
func isSecretKey(key string) bool {
	var words strings.Builder
	var previous rune
	for _, c := range key {
		if unicode.IsUpper(c) && unicode.IsLower(previous) {
			words.WriteByte('_')
		}
		words.WriteRune(c)
		previous = c
	}
	return sensitive.Pair("_"+words.String(), "text")
}

// A filter judges the settings of one file or variable.
type filter struct {
	*reader
	dialect
	source string
}

// keep returns a value as the sandbox may have it. table is the key of what holds the setting, if anything.
func (f filter) keep(table, key, value string) (_ string, ok bool) {
	if among(key, f.hostOnly) || sensitive.Value(key) {
		return "", false
	} else if f.isGivenReference(value) {
		return value, true
	}
	value, usesSecret := f.expand(f.withoutUserInfo(value))
	value = f.withoutUserInfo(value)
	isRegistry := (among(key, f.registries) || among(table, f.registries) && !among(key, "token password")) && webURLPattern().MatchString(value)
	if isRegistry || among(key, f.addresses) {
		value = f.withoutPathTokens(value)
	}
	switch isSwitch := among(value, "true false 0 1") || value == "" || datePattern().MatchString(value); {
	case isSecretKey(key) && !isSwitch && !isRegistry:
		return "", false
	case usesSecret || sensitive.Value(value):
		f.lose(f.source, "%s in %s does not apply inside, since it seems to hold a secret", key, f.source)
		return "", false
	case isRegistry && strings.HasPrefix(value, f.registryPrefix):
		f.noteRegistries(value)
	case among(key, f.authorities):
		return f.copyAuthorities(key, value)
	}
	return value, true
}

func (f filter) isGivenReference(value string) bool {
	name := strings.TrimSuffix(strings.TrimPrefix(value, f.reference), "}")
	return f.reference != "" && value == f.reference+name+"}" && f.Gives(name) && !webURLPattern().MatchString(f.getenv(name))
}

// expand fills in the host's variables, which may be missing inside.
func (f filter) expand(value string) (_ string, usesSecret bool) {
	if f.reference == "" || !f.isUsers(f.source) {
		return value, false
	}
	value = referencePattern().ReplaceAllStringFunc(value, func(reference string) string {
		name := referencePattern().FindStringSubmatch(reference)[1]
		content, isSet := envlist.Lookup(f.Environ, name)
		if !isSet || content == "" || !strings.HasPrefix(reference, f.reference) {
			return reference
		}
		content = f.withoutUserInfo(content)
		usesSecret = usesSecret || sensitive.Pair(name, content) || f.Withholds(name) || strings.Contains(content, "\n")
		return content
	})
	return value, usesSecret
}

func (r *reader) withoutUserInfo(value string) string {
	return userInfoPattern().ReplaceAllStringFunc(value, func(start string) string {
		parts := userInfoPattern().FindStringSubmatch(start)
		if pair, _ := url.PathUnescape(parts[2]); isLogin(pair) {
			r.logins[parts[3]], _, _ = strings.Cut(pair, ":")
		}
		r.signedIn[parts[3]] = true
		return parts[1] + parts[3]
	})
}

// withoutPathTokens keeps the setting, or else the tool would ask a public registry for the private names.
func (f filter) withoutPathTokens(value string) string {
	clean, remedy := sensitive.RedactPaths(value), "grant that file with --read"
	if !filepath.IsAbs(f.source) {
		remedy = "add --env " + f.source
	}
	if clean != value && !f.Gives(f.source) {
		f.lose(f.source, "a registry's path in %s seems to hold a secret, which reads %s inside; to let the sandbox have it, %s", f.source, sensitive.Redacted, remedy)
	}
	return clean
}

func (f filter) noteRegistries(value string) {
	isChosen := f.source != "" && (!filepath.IsAbs(f.source) || !f.Shows(f.source))
	for _, text := range webURLPattern().FindAllString(value, -1) {
		if address, err := url.Parse(text); err == nil && address.Hostname() != "" && address.User == nil {
			f.Registries = append(f.Registries, Registry{address, f.isUsers(f.source), isChosen})
		}
	}
}

// copyAuthorities brings a file that holds certificates and no key, and returns its path inside.
func (f filter) copyAuthorities(key, path string) (string, bool) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = f.inHome(rest)
	}
	if !filepath.IsAbs(path) || f.Shows(path) && f.Bundle == nil {
		return path, true
	}
	content, _ := f.Read(path)
	if f.MacOS || !bytes.Contains(content, []byte("CERTIFICATE-----")) || bytes.Contains(content, []byte("PRIVATE KEY")) {
		f.lose(path, "%s in %s names %s, which is not shown; grant it with --read", key, f.source, path)
		return path, true
	}
	// The tool trusts this file alone, whatever the variables say, so it must hold the run's authority too.
	inside := f.inHome(filepath.Join(".authorities", path))
	f.Files[inside] = slices.Concat(content, []byte("\n"), f.Bundle)
	return inside, true
}

// readVariables brings those with a prefix, in any case of letters. The sandbox would
// lose one whose URL holds a password, and all of them if it inherits few.
func (r *reader) readVariables(d dialect, prefixes ...string) {
	d.reference, d.authorities = "", ""
	for _, pair := range r.Environ {
		name, value, _ := strings.Cut(pair, "=")
		for _, prefix := range prefixes {
			key, ok := strings.CutPrefix(strings.ToUpper(name), prefix)
			if !ok || r.Withholds(name) || strings.HasSuffix(key, "PROXY") || filepath.IsAbs(value) {
				continue
			}
			// CARGO_REGISTRIES_CORP_INDEX is known by its last word, which counts as its table.
			if value, ok := (filter{r, d, name}).keep(key[strings.LastIndexAny(key, "_:")+1:], key, value); ok && !sensitive.Pair(name, value) {
				r.Variables[name] = value
			}
		}
	}
}
