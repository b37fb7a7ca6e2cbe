package packagetool

import (
	"os"
	"path/filepath"
	"strings"
)

var pythonDialect = dialect{
	hostOnly:    "cachedir log logfile src proxy httpproxy httpsproxy noproxy clientcert keyringprovider configfile",
	authorities: "cert",
	registries:  "index indexurl extraindexurl defaultindex",
}

func (r *reader) readPip() {
	r.readVariables(pythonDialect, "PIP_")
	if r.getenv("PIP_CONFIG_FILE") == os.DevNull {
		r.Variables["PIP_CONFIG_FILE"] = os.DevNull
		return
	}
	// The sandbox sees the system's own files, and needs only their indexes.
	r.readPipFile("/etc/pip.conf")
	r.readPipFile("/etc/xdg/pip/pip.conf")
	paths := []string{r.inHome(".pip/pip.conf")}
	if r.MacOS {
		paths = append(paths, r.inHome("Library/Application Support/pip/pip.conf"))
	}
	for _, path := range paths {
		if content, ok := r.readPipFile(path); ok {
			r.put(path, path, content)
		}
	}
	if content, ok := r.readPipFile(r.inConfig("pip/pip.conf")); ok {
		r.putInConfig("pip/pip.conf", content)
	}
	if path := r.pathIn("PIP_CONFIG_FILE", ""); path != "" {
		if content, ok := r.readPipFile(path); ok {
			r.putMoved(path, r.inHome(".pip/chosen.conf"), content, "PIP_CONFIG_FILE")
		}
	}
}

// readPipFile reads the form of Python's configparser, where a line that is indented further continues a value.
func (r *reader) readPipFile(path string) (string, bool) {
	text, ok := r.text(path)
	var entries [][]string
	depth := -1
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		switch indent := len(line) - len(strings.TrimLeft(line, " \t")); {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case depth >= 0 && indent > depth:
			entries[len(entries)-1] = append(entries[len(entries)-1], trimmed)
		case trimmed[0] == '[':
			entries, depth = append(entries, []string{trimmed[:strings.IndexByte(trimmed, ']')+1]}), -1
		default:
			entries, depth = append(entries, []string{trimmed}), indent
		}
	}
	var copied strings.Builder
	for _, lines := range entries {
		entry := strings.Join(lines, "\n  ")
		if key, value, _ := cutSetting(entry, "=:", ""); key == "" || key[0] == '[' {
			copied.WriteString(entry + "\n")
		} else if value, ok := (filter{r, pythonDialect, path}).keep("", key, value); ok {
			copied.WriteString(key + " = " + value + "\n")
		}
	}
	return copied.String(), ok
}

func (r *reader) readUv() {
	// An index's table also has publish-url, which is no place to fetch from.
	d := pythonDialect
	d.hostOnly += " publishurl checkurl"
	r.readVariables(d, "UV_")
	r.readTable("/etc/uv/uv.toml", tomlFormat, d)
	if settings, ok := r.readTable(r.inConfig("uv/uv.toml"), tomlFormat, d); ok {
		r.putInConfig("uv/uv.toml", tomlFormat.encode(settings))
	}
	for _, folder := range r.above() {
		if settings, ok := r.readTable(filepath.Join(folder, "uv.toml"), tomlFormat, d); ok {
			r.putAbove(filepath.Join(folder, "uv.toml"), tomlFormat.encode(settings))
		}
	}
	if path := r.pathIn("UV_CONFIG_FILE", ""); path != "" {
		if settings, ok := r.readTable(path, tomlFormat, d); ok {
			r.putMoved(path, r.inHome(".config/uv/chosen.toml"), tomlFormat.encode(settings), "UV_CONFIG_FILE")
		}
	}
}
