package packagetool

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/egressbox/egressbox/internal/sensitive"
)

// A table is a decoded TOML or YAML mapping.
type table = map[string]any

// A format reads and writes tables. A copy loses its comments, where old tokens often linger.
type format struct {
	name      string
	unmarshal func([]byte, any) error
	marshal   func(any) ([]byte, error)
}

var (
	tomlFormat = format{"TOML", toml.Unmarshal, toml.Marshal}
	yamlFormat = format{"YAML", yaml.Unmarshal, yaml.Marshal}
)

func (f format) encode(settings table) string {
	content, _ := f.marshal(settings) // it holds only what was decoded, and strings
	return string(content)
}

// readTable returns a file's filtered settings, which are empty unless ok.
func (r *reader) readTable(path string, f format, d dialect) (_ table, ok bool) {
	text, ok := r.text(path)
	if !ok {
		return table{}, false
	}
	var settings table
	if f.unmarshal([]byte(text), &settings) != nil {
		// The parser's message could quote a secret.
		r.lose(path, "your settings in %s do not apply inside: it is not valid %s", path, f.name)
		return table{}, false
	}
	return filter{r, d, path}.keepTable("", settings), true
}

func (f filter) keepTable(name string, settings table) table {
	kept := table{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if value, ok := f.keepValue(name, key, settings[key]); ok && !among(key, f.hostOnly) {
			kept[sensitive.RedactPaths(f.withoutUserInfo(key))] = value
		}
	}
	return kept
}

func (f filter) keepValue(holder, key string, value any) (any, bool) {
	switch value := value.(type) {
	case nil:
		return nil, false
	case string:
		return f.keep(holder, key, value)
	case bool:
		return value, true
	case table:
		// Cargo writes a variable as NAME = { value = "..." }.
		_, isVariable := value["value"]
		if among(key, f.hostOnly) || isVariable && isSecretKey(key) {
			return nil, false
		}
		return f.keepTable(key, value), true
	case map[any]any:
		named := table{}
		for name, inner := range value {
			named[fmt.Sprint(name)] = inner
		}
		return f.keepValue(holder, key, named)
	case []any:
		// A list with a gap could mean something else, as a command's words would.
		kept := make([]any, len(value))
		for i, item := range value {
			var ok bool
			if kept[i], ok = f.keepValue(holder, key, item); !ok {
				return nil, false
			}
		}
		return kept, true
	default:
		return value, !isSecretKey(key) || datePattern().MatchString(fmt.Sprint(value))
	}
}

// inner returns the table at a key, and makes it if there is none.
func inner(settings table, key string) table {
	found, ok := settings[key].(table)
	if !ok {
		found = table{}
		settings[key] = found
	}
	return found
}

// overlay adds over to settings, table by table.
func overlay(settings, over table) {
	for key, value := range over {
		if more, ok := value.(table); ok {
			overlay(inner(settings, key), more)
		} else {
			settings[key] = value
		}
	}
}

// cutSetting splits a line at the first of the separators. A comment or an empty line is not ok.
func cutSetting(line, separators, comments string) (key, value string, ok bool) {
	line = strings.TrimSpace(line)
	if line == "" || strings.ContainsAny(line[:1], comments) {
		return "", "", false
	} else if at := strings.IndexAny(line, separators); at >= 0 {
		return strings.TrimSpace(line[:at]), strings.TrimSpace(line[at+1:]), true
	}
	return line, "", true
}
