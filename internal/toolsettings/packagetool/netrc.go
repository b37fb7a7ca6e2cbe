package packagetool

import (
	"cmp"
	"slices"
	"strings"
)

// writeNetrc signs pip, uv and go in to each registry that has a credential.
func (r *reader) writeNetrc() {
	for _, registry := range r.Registries {
		placeholder := r.Placeholder(registry.URL)
		if placeholder == "" {
			continue
		}
		login := cmp.Or(r.logins[registry.URL.Host], r.netrcLogin(registry.URL.Hostname()))
		if login == "" || strings.ContainsAny(login, " \t\n") {
			login = "__token__"
		}
		// Go compares the port too, and the others do not.
		for _, machine := range slices.Compact([]string{registry.URL.Hostname(), registry.URL.Host}) {
			if line := "machine " + machine + " login " + login + " password " + placeholder + "\n"; !strings.Contains(r.Netrc, line) {
				r.Netrc += line
			}
		}
	}
	if r.Netrc != "" && r.getenv("NETRC") != "" {
		r.Variables["NETRC"] = r.inHome(".netrc")
	}
}

// netrcLogin returns the name that goes with the user's own password for a host.
func (r *reader) netrcLogin(host string) string {
	text, _ := r.text(r.pathIn("NETRC", r.inHome(".netrc")))
	words := strings.Fields(text)
	var machine, login string
	for i := 0; i+1 < len(words); i++ {
		switch words[i] {
		case "machine":
			machine, login = words[i+1], ""
		case "default":
			machine = ""
			continue
		case "login":
			login = words[i+1]
		case "password":
			if machine == host && login != "" {
				return login
			}
		default:
			continue
		}
		i++
	}
	return ""
}
