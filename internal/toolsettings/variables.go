package toolsettings

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

// assignmentPattern takes a quoted value whole, so that no line of a private key passes for a setting.
var assignmentPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^#\r\n]*))`)
})

// bringDotenv copies the variables that an agent sets for itself from a file, if their names start with one of the prefixes.
func (f agentFolder) bringDotenv(path string, prefixes ...string) (exists bool) {
	content, exists := f.read(path)
	var copied seed.Seed
	var leftOut []string
	for _, match := range assignmentPattern().FindAllStringSubmatch(strings.TrimPrefix(string(content), "\ufeff"), -1) {
		name, value := match[1], strings.TrimSpace(match[2]+match[3]+match[4])
		switch {
		case value == "" || value == "=" || strings.HasSuffix(strings.ToUpper(name), "_PROXY"):
		case !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		case name == geminiSandbox:
			f.switchOffGeminisSandbox(value)
		case sensitive.Pair(name, value) || f.withholds(name):
			leftOut = append(leftOut, name)
		default:
			copied.Copy = fmt.Appendln(copied.Copy, strings.TrimSpace(match[0]))
		}
	}
	if len(leftOut) > 0 {
		copied.Copy = append(copied.Copy, "# Secrets are left out.\n"...)
		copied.News = []string{fmt.Sprintf("preset %s: secrets in %s stay outside (%s); give one with credentials or --env", f.preset, path, strings.Join(leftOut, ", "))}
	}
	if copied.Copy != nil {
		f.Seeds[filepath.Join(f.inside, ".env")] = copied
	}
	return exists
}

// bringSettingsIn is for a variable that holds the JSON of a key. One secret in it would else cost the sandbox all of it.
func (f agentFolder) bringSettingsIn(variable, key string) {
	settings, err := seed.Parse(variable, []byte(envlist.Get(f.Environ, variable)))
	if err != nil || settings == nil || f.gives(variable) || f.withholds(variable) {
		return
	}
	var s scrubber
	f.Variables[variable] = string(seed.JSON(s.object([]string{key}, settings)))
	if len(s.leftOut) > 0 {
		f.notice("secrets in %s stay outside (%s); to pass it whole, add --env %[1]s", variable, strings.Join(s.leftOut, ", "))
	}
}
