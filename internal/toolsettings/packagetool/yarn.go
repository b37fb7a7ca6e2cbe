package packagetool

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/internal/sensitive"
)

// yarnFolders are where both Yarns look, beside the project.
func (r *reader) yarnFolders() []string {
	return append(slices.DeleteFunc(r.above(), func(folder string) bool { return folder == r.Home }), r.Home)
}

func (r *reader) putYarnFile(path, content string) {
	if filepath.Dir(path) == r.Home {
		r.put(path, path, content)
	} else {
		r.putAbove(path, content)
	}
}

func (r *reader) readYarn1() {
	for _, folder := range r.yarnFolders() {
		path := filepath.Join(folder, ".yarnrc")
		text, _ := r.text(path)
		var copied strings.Builder
		for line := range strings.Lines(text) {
			key, value, ok := cutSetting(line, " \t", "#")
			if !ok {
				continue
			}
			if quoted, err := strconv.QuotedPrefix(value); err == nil {
				value, _ = strconv.Unquote(quoted)
			} else {
				value, _, _ = strings.Cut(value, " #")
			}
			// A key may be "@scope:registry" or --install.cache-folder.
			name := strings.Trim(key, `":`)
			if value, ok = (filter{r, npmDialect, path}).keep("", name[strings.LastIndexAny(name, ":.")+1:], value); !ok {
				continue
			}
			if _, err := strconv.Atoi(value); err != nil && value != "true" && value != "false" {
				value = strconv.Quote(value)
			}
			r.OverridesNpm = r.OverridesNpm || strings.HasSuffix(name, "registry")
			copied.WriteString(sensitive.RedactPaths(key) + " " + value + "\n")
		}
		if copied.Len() > 0 {
			r.putYarnFile(path, copied.String())
		}
	}
}

// readBerry comes last, to sign in to the registries of all the files.
func (r *reader) readBerry() {
	for _, folder := range r.yarnFolders() {
		path := filepath.Join(folder, filepath.Base(cmp.Or(r.getenv("YARN_RC_FILENAME"), ".yarnrc.yml")))
		settings, _ := r.readTable(path, yamlFormat, npmDialect)
		r.OverridesNpm = r.OverridesNpm || settings["npmRegistryServer"] != nil
		if folder == r.Home {
			r.signInForBerry(settings)
		}
		if len(settings) > 0 {
			r.putYarnFile(path, yamlFormat.encode(settings))
		}
	}
}

func (r *reader) signInForBerry(settings table) {
	known, _ := settings["npmRegistries"].(table)
	places := slices.Collect(maps.Keys(known))
	for _, registry := range r.Registries {
		places = append(places, "//"+registry.URL.Host+strings.TrimSuffix(registry.URL.EscapedPath(), "/"))
	}
	for _, place := range places {
		if placeholder := r.placeholderAt("https:" + strings.TrimPrefix(place, "https:")); placeholder != "" {
			overlay(inner(inner(settings, "npmRegistries"), place), table{"npmAuthToken": placeholder, "npmAlwaysAuth": true})
		}
	}
}
