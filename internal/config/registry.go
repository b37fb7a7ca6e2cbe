package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/envlist"
)

// registries is what a package tool says of where it fetches from. It holds no credential.
type registries struct {
	// Hosts are rules, each with its port.
	Hosts []string `json:"hosts"`
	// Variables make the tool use the same registries with an empty home.
	Variables map[string]string `json:"variables"`
	IsDefault bool              `json:"isDefault"`
	// Files are the tool's settings, which the answer depends on.
	Files []string `json:"files"`
}

// A tool is a package tool that can be asked about its settings.
type tool struct {
	program string
	args    []string
	// quiet are variables that keep the question from touching the network or a project.
	quiet []string
	// variablePrefixes start the names, in capitals, of the variables that it reads.
	variablePrefixes []string
	// parse reads its output, and interpret the settings in it.
	parse     func(output []byte) (map[string]string, error)
	interpret func(settings map[string]string) (registries, error)
	// settingsIn returns what the tool would say, as far as its variables tell. It needs mainVariable.
	settingsIn   func(environ []string) map[string]string
	mainVariable string
	// isOptional makes a failure an empty answer, which is kept like any other.
	isOptional bool
}

func registryTool(preset string) (tool, bool) {
	switch preset {
	case "npm":
		return tool{
			program: "npm", args: []string{"config", "list", "--json", "--global"},
			quiet:            []string{"npm_config_update_notifier=false", "npm_config_logs_max=0", "COREPACK_ENABLE_NETWORK=0"},
			variablePrefixes: []string{"NPM_CONFIG_", "PREFIX", "DESTDIR"},
			parse:            stringsOf, interpret: interpretNpm,
			settingsIn: npmSettingsIn, mainVariable: "npm_config_registry",
		}, true
	case "go":
		return tool{
			program: "go", args: slices.Concat([]string{"env", "-json", "GOENV", "GOROOT"}, goFetchVariables),
			quiet:            []string{"GOTOOLCHAIN=local", "GOWORK=off", "GOFLAGS=-mod=mod"},
			variablePrefixes: []string{"GO", "XDG_CONFIG_HOME"},
			parse:            stringsOf, interpret: interpretGo,
			settingsIn: goSettingsIn, mainVariable: "GOPROXY",
		}, true
	}
	return tool{}, false
}

// yarnTool is Yarn 1, whose default registry is not npm's. A later Yarn fails this question, and is told npm's.
func yarnTool(home string) tool {
	return tool{
		program: "yarn", args: []string{"config", "get", "registry"}, isOptional: true,
		quiet:            []string{"YARN_IGNORE_PATH=1", "YARN_SILENT=1", "COREPACK_ENABLE_NETWORK=0", "COREPACK_ENABLE_AUTO_PIN=0"},
		variablePrefixes: []string{"YARN_", "NPM_CONFIG_", "COREPACK_"},
		parse: func(output []byte) (map[string]string, error) {
			return map[string]string{"registry": strings.TrimSpace(string(output))}, nil
		},
		interpret: func(settings map[string]string) (found registries, _ error) {
			for _, name := range []string{".yarnrc", ".yarnrc.yml", ".npmrc", ".config/yarn/config", ".yarn/config"} {
				found.Files = append(found.Files, filepath.Join(home, name))
			}
			found.add(settings["registry"])
			return found, nil
		},
	}
}

// stringsOf picks the strings out of a JSON object.
func stringsOf(output []byte) (map[string]string, error) {
	var values map[string]any
	if json.Unmarshal(output, &values) != nil {
		return nil, errors.New("its answer is not JSON")
	}
	texts := map[string]string{}
	for name, value := range values {
		if text, ok := value.(string); ok {
			texts[name] = text
		}
	}
	return texts, nil
}

// add notes the host of a registry's URL, and returns the URL without its credentials.
func (r *registries) add(text string) (public string, ok bool) {
	address, err := parseWebURL(text)
	if err != nil || address == nil || strings.Contains(address.Host, "*") {
		return "", false
	}
	port := "443"
	if address.Scheme == "http" {
		port = "80"
	}
	if host := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)); !slices.Contains(r.Hosts, host) {
		r.Hosts = append(r.Hosts, host)
	}
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawPath: address.RawPath}).String(), true
}

// npmSettingsIn takes the variables in any case, as npm does.
func npmSettingsIn(environ []string) map[string]string {
	settings := map[string]string{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if key, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_"); ok && value != "" {
			settings[key] = value
		}
	}
	return settings
}

func interpretNpm(settings map[string]string) (registries, error) {
	found := registries{Variables: map[string]string{}, Files: []string{settings["userconfig"], settings["globalconfig"]}}
	registry, ok := found.add(settings["registry"])
	if !ok {
		// npm leaves out a setting that holds a password.
		return found, errors.New("npm shows no registry URL; if its URL holds a password, move that to an _auth line")
	}
	for _, name := range []string{"npm_config_registry", "NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER"} {
		found.Variables[name] = registry
	}
	for _, name := range sortedKeys(settings) {
		if strings.HasPrefix(name, "@") && strings.HasSuffix(name, ":registry") && checkVariableName(name) == nil {
			if scoped, ok := found.add(settings[name]); ok {
				found.Variables["npm_config_"+name] = scoped
			}
		}
	}
	return found, nil
}

var goFetchVariables = []string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}

func goSettingsIn(environ []string) map[string]string {
	settings := map[string]string{}
	for _, name := range goFetchVariables {
		settings[name] = envlist.Get(environ, name)
	}
	if settings["GOPROXY"] == "" {
		return nil // The default is the tool's to know.
	}
	return settings
}

func interpretGo(settings map[string]string) (registries, error) {
	defaults := filepath.Join(settings["GOROOT"], "go.env")
	found := registries{Variables: map[string]string{}, Files: []string{settings["GOENV"], defaults}}
	for _, name := range goFetchVariables {
		if settings[name] != "" {
			found.Variables[name] = settings[name]
		}
	}
	// A comma or a bar stands between proxies, and says when to try the next.
	var proxies strings.Builder
	for rest := settings["GOPROXY"]; rest != ""; {
		entry, separator := rest, ""
		if end := strings.IndexAny(rest, ",|"); end >= 0 {
			entry, separator = rest[:end], rest[end:end+1]
		}
		rest = rest[len(entry)+len(separator):]
		if entry = strings.TrimSpace(entry); entry != "" && entry != "direct" && entry != "off" && !strings.HasPrefix(entry, "file:") {
			var ok bool
			if entry, ok = found.add(withScheme(entry)); !ok {
				return found, errors.New("an entry of GOPROXY is not a URL")
			}
		}
		proxies.WriteString(entry + separator)
	}
	found.Variables["GOPROXY"] = proxies.String()
	// GOSUMDB is "off", or "NAME[+KEY] [URL]".
	if words := strings.Fields(settings["GOSUMDB"]); len(words) > 1 {
		address, _ := found.add(withScheme(words[1]))
		found.Variables["GOSUMDB"] = strings.TrimSpace(words[0] + " " + address)
	} else if len(words) == 1 && words[0] != "off" {
		name, _, _ := strings.Cut(words[0], "+")
		found.add(withScheme(name))
	}
	if filepath.IsAbs(defaults) {
		shipped, _ := os.ReadFile(defaults) // without it, no proxy counts as the default
		found.IsDefault = slices.Contains(strings.Fields(string(shipped)), "GOPROXY="+settings["GOPROXY"])
	}
	return found, nil
}

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}
