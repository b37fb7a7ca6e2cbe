package packagetool

import "strings"

var goDialect = dialect{hostOnly: "gopath gomodcache gocache gocacheprog gobin gotmpdir goauth", addresses: "goproxy gosumdb"}

// goGuards are brought from the environment even where the sandbox inherits few variables.
var goGuards = [...]string{"GOFLAGS", "GOTOOLCHAIN", "GOVCS", "GOINSECURE", "GOFIPS140", "CGO_ENABLED"}

// readGo brings what `go env -w` wrote. The registries come from asking go.
func (r *reader) readGo() {
	r.withoutUserInfo(r.getenv("GOPROXY")) // for the login in it
	for _, name := range []string{"GOPROXY", "GOSUMDB"} {
		filter{r, goDialect, name}.withoutPathTokens(r.getenv(name)) // for the notice
	}
	for _, name := range goGuards {
		if value, ok := (filter{r, goDialect, "your environment"}).keep("", name, r.getenv(name)); ok && value != "" {
			r.Variables[name] = value
		}
	}
	if r.getenv("GOENV") == "off" {
		return
	}
	usual, source := r.inHome(".config/go/env"), r.inConfig("go/env")
	if r.MacOS {
		usual = r.inHome("Library/Application Support/go/env")
		source = usual
	}
	source = r.pathIn("GOENV", source)
	text, ok := r.text(source)
	if !ok {
		return
	}
	var copied strings.Builder
	for line := range strings.Lines(text) {
		if key, value, ok := cutSetting(line, "=", "#"); ok {
			if value, ok := (filter{r, goDialect, source}).keep("", key, value); ok {
				copied.WriteString(key + "=" + value + "\n")
			}
		}
	}
	r.put(source, usual, copied.String())
	if source != usual {
		r.Variables["GOENV"] = usual
	}
}
