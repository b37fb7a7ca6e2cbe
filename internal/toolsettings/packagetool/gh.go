package packagetool

import "path/filepath"

// An old config.yml has the tokens under "hosts". Today's are in hosts.yml, which is never read.
var ghDialect = dialect{hostOnly: "hosts httpunixsocket"}

func (r *reader) readGh() {
	source := filepath.Join(r.pathIn("GH_CONFIG_DIR", r.inConfig("gh")), "config.yml")
	settings, ok := r.readTable(source, yamlFormat, ghDialect)
	if !ok {
		return
	}
	if settings["version"] == nil {
		settings["version"] = "1" // or gh stops, unable to rewrite the file
	}
	usual := r.inHome(".config/gh/config.yml")
	r.put(source, usual, yamlFormat.encode(settings))
	if source != usual && !r.Shows(source) {
		r.Variables["GH_CONFIG_DIR"] = filepath.Dir(usual)
	}
}
