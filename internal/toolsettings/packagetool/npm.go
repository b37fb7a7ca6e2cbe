package packagetool

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/sensitive"
)

// npmDialect serves pnpm, Yarn and bun too, which read each other's keys.
var npmDialect = dialect{
	hostOnly: "cache prefix tmp logsdir userconfig globalconfig initmodule storedir cachedir statedir globaldir globalbindir " +
		"cachefolder globalfolder linkfolder tempfolder lastupdatecheck dir tokenhelper " +
		"proxy httpproxy httpsproxy noproxy cert certfile keyfile httpscertfilepath httpskeyfilepath",
	authorities: "cafile cafilepath httpscafilepath",
	registries:  "registry registries namedregistries npmregistryserver scopes",
	reference:   "${",
}

// An npmrc is a filtered file of that form.
type npmrc struct {
	lines []string
	// signIns are the registries that it has a sign-in for, as //HOST/PATH/, each with its user name if it has one.
	signIns     map[string]string
	hasRegistry bool
}

func (r *reader) readNpmFamily() {
	// `npm run` exports the project's settings, which are not the user's.
	if r.getenv("npm_execpath") == "" {
		r.readVariables(npmDialect, "NPM_CONFIG_", "PNPM_CONFIG_", "YARN_", "BUN_CONFIG_")
		r.OverridesNpm = r.getenv("YARN_REGISTRY")+r.getenv("YARN_NPM_REGISTRY_SERVER")+r.getenv("BUN_CONFIG_REGISTRY") != ""
	}
	// One copy holds both of npm's files, since the global one's path moves with the prefix.
	user := r.pathIn("npm_config_userconfig", r.pathIn("NPM_CONFIG_USERCONFIG", r.inHome(".npmrc")))
	rc := npmrc{signIns: map[string]string{}}
	if r.GlobalNpmrc != "" {
		r.readNpmrc(r.GlobalNpmrc, &rc)
	}
	r.readNpmrc(user, &rc)
	r.readPnpm(rc.signIns)
	r.readYarn1()
	r.readBun()
	r.readBerry()
	// pnpm and Yarn 1 look above the project too.
	for _, folder := range r.above() {
		if nearer, path := (npmrc{signIns: rc.signIns}), filepath.Join(folder, ".npmrc"); folder != r.Home && path != user {
			if r.readNpmrc(path, &nearer); len(nearer.lines) > 0 {
				r.OverridesNpm = r.OverridesNpm || nearer.hasRegistry
				r.putAbove(path, strings.Join(nearer.lines, "\n")+"\n")
			}
		}
	}
	if lines := slices.Concat(rc.lines, r.npmSignIns(rc.signIns)); len(lines) > 0 {
		r.putMoved(user, r.inHome(".npmrc"), strings.Join(lines, "\n")+"\n", "npm_config_userconfig", "NPM_CONFIG_USERCONFIG")
	}
}

// readNpmrc adds a file to rc, in which it replaces the keys that it has too.
func (r *reader) readNpmrc(path string, rc *npmrc) {
	text, _ := r.text(path)
	f := filter{r, npmDialect, path}
	var lines []string
	keys := map[string]bool{}
	for line := range strings.Lines(text) {
		key, value, ok := cutSetting(line, "=", "#;")
		if !ok {
			continue
		} else if strings.HasPrefix(key, "[") {
			break // npm reads no section
		}
		quote := ""
		if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && strings.HasSuffix(value, value[:1]) {
			quote, value = value[:1], value[1:len(value)-1]
		} else if value = r.withoutUserInfo(value); !strings.Contains(line, "=") {
			value = "true"
		} else if at := strings.IndexAny(value, "#;"); at >= 0 && !strings.HasSuffix(value[:at], `\`) {
			value = strings.TrimSpace(value[:at])
		}
		key = sensitive.RedactPaths(key)
		colon := strings.LastIndexByte(key, ':')
		name := key[colon+1:]
		if strings.HasPrefix(key, "//") && colon > 0 {
			if place := key[:colon]; name == "username" {
				rc.signIns[place] = value
			} else if pair, _ := base64.StdEncoding.DecodeString(value); name == "_auth" && isLogin(string(pair)) {
				rc.signIns[place], _, _ = strings.Cut(string(pair), ":")
			} else if rc.signIns[place] == "" {
				rc.signIns[place] = ""
			}
		}
		f.notePnpmStore(name, value)
		value, ok = f.keep("", name, value)
		if host, _, _ := strings.Cut(strings.TrimPrefix(key, "//"), "/"); !ok && strings.HasPrefix(key, "//") {
			r.signedIn[host] = true
		}
		if ok && name != "username" && key == r.withoutUserInfo(key) {
			lines, keys[key] = append(lines, key+"="+quote+value+quote), true
			rc.hasRegistry = rc.hasRegistry || name == "registry"
		}
	}
	rc.lines = append(slices.DeleteFunc(rc.lines, func(line string) bool {
		key, _, _ := strings.Cut(line, "=")
		return keys[key]
	}), lines...)
}

// isLogin tells NAME:PASSWORD from a pair whose name is itself a token.
func isLogin(pair string) bool {
	name, password, _ := strings.Cut(pair, ":")
	return password != "" && !sensitive.Value(name) && !strings.ContainsAny(name, "\r\n$")
}

// npmSignIns gives the placeholder to each registry that has a credential.
func (r *reader) npmSignIns(signIns map[string]string) (lines []string) {
	for _, registry := range r.Registries {
		place := "//" + registry.URL.Host + strings.TrimSuffix(registry.URL.EscapedPath(), "/") + "/"
		signIns[place] = cmp.Or(signIns[place], r.logins[registry.URL.Host])
	}
	for _, place := range slices.Sorted(maps.Keys(signIns)) {
		switch placeholder := r.placeholderAt("https:" + place); {
		case placeholder == "":
		case signIns[place] != "":
			lines = append(lines, place+":username="+signIns[place], place+":_password="+base64.StdEncoding.EncodeToString([]byte(placeholder)))
		default:
			lines = append(lines, place+":_authToken="+placeholder)
		}
	}
	return lines
}

func (r *reader) placeholderAt(registry string) string {
	address, err := url.Parse(registry)
	if err != nil {
		return ""
	}
	return r.Placeholder(address)
}
