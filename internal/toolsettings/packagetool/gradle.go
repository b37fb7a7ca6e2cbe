package packagetool

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/sensitive"
)

var (
	gradleRepositoryPattern = lazyPattern(`(?m)^[^/*\n]*\b(?:url|setUrl|maven)\b[\s=(]*(?:uri\(\s*)?["'](https?://[^"'\s]+)`)
	gradleSecretPattern     = lazyPattern(`(?i)passw|passphrase|secret|token|credential|authoriz|(api|access|private|signing)_?key`)
)

func (r *reader) readGradle() {
	usual := r.inHome(".gradle")
	folder := r.pathIn("GRADLE_USER_HOME", usual)
	source := filepath.Join(folder, "gradle.properties")
	if text, ok := r.text(source); ok {
		r.put(source, filepath.Join(usual, "gradle.properties"), r.keepGradleProperties(source, text))
	}
	scripts := []string{"init.gradle", "init.gradle.kts"}
	entries, _ := os.ReadDir(filepath.Join(folder, "init.d")) // Gradle cannot list it either
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".gradle") || strings.HasSuffix(name, ".gradle.kts") {
			scripts = append(scripts, filepath.Join("init.d", name))
		}
	}
	for _, name := range scripts {
		source := filepath.Join(folder, name)
		text, ok := r.text(source)
		if !ok {
			continue
		}
		for _, match := range gradleRepositoryPattern().FindAllStringSubmatch(text, -1) {
			filter{r, dialect{}, source}.noteRegistries(r.withoutUserInfo(match[1]))
		}
		// Code cannot be filtered, so a script comes whole or not at all.
		if gradleSecretPattern().MatchString(text) || sensitive.Value(text) || sensitive.RedactPaths(text) != text {
			r.lose(source, "%s does not apply inside, since it may hold a secret; if it holds none, grant it with --read", source)
		} else {
			r.put(source, filepath.Join(usual, name), text)
		}
	}
}

// keepGradleProperties keeps only what it knows, since this file is where Gradle's users put secrets, under any name.
func (r *reader) keepGradleProperties(source, text string) string {
	var copied strings.Builder
	var unknown []string
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		key, value, ok := cutSetting(line, "=: \t", "#!")
		lower := strings.ToLower(key)
		if !ok || strings.Contains(lower, "proxy") || strings.HasSuffix(lower, "user") || strings.HasSuffix(lower, "username") {
			continue
		}
		value = strings.ReplaceAll(strings.TrimLeft(value, "=: \t"), `\:`, ":")
		if value, ok = (filter{r, dialect{}, source}).keep("", key, value); !ok {
			continue
		}
		isGradles := slices.ContainsFunc([]string{"org.gradle.", "systemProp.", "kotlin.", "android."}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if isGradles || among(value, "true false") || webURLPattern().FindString(value) == value {
			copied.WriteString(key + "=" + value + "\n")
		} else {
			unknown = append(unknown, key)
		}
	}
	if unknown != nil {
		r.lose(source, "these in %s could be secrets, and do not apply inside: %s; give one with --env ORG_GRADLE_PROJECT_NAME=VALUE", source, strings.Join(unknown, ", "))
	}
	return copied.String()
}
