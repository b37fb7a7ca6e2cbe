package packagetool

import (
	"fmt"
	"slices"
)

func (r *reader) readBun() {
	d := npmDialect
	d.registries += " url"
	for _, path := range slices.Compact([]string{r.inHome(".bunfig.toml"), r.inConfig(".bunfig.toml")}) {
		settings, ok := r.readTable(path, tomlFormat, d)
		if !ok {
			continue
		}
		install := inner(settings, "install")
		if install["registry"] != nil {
			r.OverridesNpm, install["registry"] = true, r.signedInForBun(install["registry"])
		}
		scopes, _ := install["scopes"].(table)
		for scope, registry := range scopes {
			scopes[scope] = r.signedInForBun(registry)
		}
		r.Files[path] = []byte(tomlFormat.encode(settings))
		r.put(path, r.inHome(".bunfig.toml"), string(r.Files[path]))
	}
}

// signedInForBun takes a registry as a URL or as a table.
func (r *reader) signedInForBun(registry any) any {
	entry, ok := registry.(table)
	if !ok {
		entry = table{"url": registry}
	}
	placeholder := r.placeholderAt(fmt.Sprint(entry["url"]))
	if placeholder == "" {
		return registry
	}
	if entry["username"] != nil {
		entry["password"] = placeholder
	} else {
		entry["token"] = placeholder
	}
	return entry
}
