package packagetool

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// Mise is no preset, but [Read] takes it as one. Without its settings, a shim runs the system's program.
const Mise = "mise"

var miseFiles = [...]string{"mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", "mise/config.toml", ".mise/config.toml", ".config/mise.toml"}

func (r *reader) readMise() {
	r.readVariables(dialect{}, "MISE_")
	usual := r.inHome(".config/mise")
	folder := r.pathIn("MISE_CONFIG_DIR", r.inConfig("mise"))
	sources := map[string]string{}
	for _, part := range []string{"", "conf.d"} {
		entries, _ := os.ReadDir(filepath.Join(folder, part)) // mise cannot list it either
		for _, entry := range entries {
			if name := filepath.Join(part, entry.Name()); strings.HasSuffix(name, ".toml") {
				sources[name] = filepath.Join(folder, name)
			}
		}
	}
	if chosen := r.pathIn("MISE_GLOBAL_CONFIG_FILE", ""); chosen != "" {
		sources["config.toml"] = chosen
	}
	for name, source := range sources {
		if content, ok := r.readMiseFile(source); ok && name == "config.toml" {
			r.putMoved(source, filepath.Join(usual, name), content, "MISE_GLOBAL_CONFIG_FILE")
		} else if ok {
			r.put(source, filepath.Join(usual, name), content)
		}
	}
	if folder != usual && !r.Shows(folder) {
		r.Variables["MISE_CONFIG_DIR"] = usual
	}
	for _, folder := range r.above() {
		for _, name := range miseFiles {
			if content, ok := r.readMiseFile(filepath.Join(folder, name)); ok {
				r.putAbove(filepath.Join(folder, name), content)
			}
		}
	}
}

// readMiseFile keeps what a shim goes by: the versions and the variables.
func (r *reader) readMiseFile(path string) (string, bool) {
	settings, ok := r.readTable(path, tomlFormat, dialect{hostOnly: "tasks hooks"})
	if variables, _ := settings["env"].(table); variables["_"] != nil {
		delete(variables, "_")
		r.lose(path, "the files and scripts under env._ in %s do not apply inside; give their variables with --env", path)
	}
	maps.DeleteFunc(settings, func(key string, _ any) bool {
		return !among(key, "tools env settings alias toolalias plugins minversion")
	})
	return tomlFormat.encode(settings), ok
}
