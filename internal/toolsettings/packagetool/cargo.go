package packagetool

import (
	"fmt"
	"path/filepath"
	"strings"
)

var cargoDialect = dialect{
	hostOnly:    "home root proxy credentialprovider globalcredentialproviders credentialalias",
	authorities: "cainfo",
	registries:  "index registry",
	// Any other index is a git repository, whose forge would take far more than downloads.
	registryPrefix: "sparse+",
}

func (r *reader) readCargo() {
	r.readVariables(cargoDialect, "CARGO_")
	usual := r.inHome(".cargo")
	source, settings, found := r.readCargoFolder(r.pathIn("CARGO_HOME", usual))
	indexes := table{}
	overlay(indexes, settings)
	for _, folder := range r.above() {
		folder = filepath.Join(folder, ".cargo")
		if folder == filepath.Dir(source) {
			continue
		}
		path, nearer, ok := r.readCargoFolder(folder)
		if overlay(indexes, nearer); ok && folder == usual {
			overlay(settings, nearer)
			found = true
		} else if ok {
			r.putAbove(path, tomlFormat.encode(nearer))
		}
	}
	if tokens := r.cargoTokens(inner(indexes, "registries")); len(tokens) > 0 {
		r.Files[filepath.Join(usual, "credentials.toml")] = []byte(tomlFormat.encode(table{"registries": tokens}))
		// A registry that demands a token for reading also demands a provider.
		inner(settings, "registry")["global-credential-providers"], found = []string{"cargo:token"}, true
	}
	if found {
		r.put(source, filepath.Join(usual, "config.toml"), tomlFormat.encode(settings))
	}
}

// readCargoFolder prefers the older name, as cargo does.
func (r *reader) readCargoFolder(folder string) (path string, settings table, ok bool) {
	for _, name := range []string{"config", "config.toml"} {
		path = filepath.Join(folder, name)
		if settings, ok = r.readTable(path, tomlFormat, cargoDialect); ok {
			break
		}
	}
	// What is built in a folder of the host would be thrown away.
	build, _ := settings["build"].(table)
	for _, key := range []string{"target-dir", "build-dir"} {
		if place, _ := build[key].(string); !filepath.IsAbs(place) || !r.Shows(place) {
			delete(build, key)
		}
	}
	return path, settings, ok
}

func (r *reader) cargoTokens(registries table) table {
	for variable, index := range r.Variables {
		if rest, ok := strings.CutPrefix(variable, "CARGO_REGISTRIES_"); ok && strings.HasSuffix(rest, "_INDEX") {
			if placeholder := r.placeholderAt(strings.TrimPrefix(index, "sparse+")); placeholder != "" {
				registries[strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(rest, "_INDEX")), "_", "-")] = table{"index": index}
			}
		}
	}
	tokens := table{}
	for name := range registries {
		index := fmt.Sprint(inner(registries, name)["index"])
		if placeholder := r.placeholderAt(strings.TrimPrefix(index, "sparse+")); placeholder != "" {
			tokens[name] = table{"token": placeholder}
		}
	}
	return tokens
}
