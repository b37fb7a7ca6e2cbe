package fileview

import (
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/sensitive"
)

// minimalVariables are patterns for what shells, terminals and installed tools need.
var minimalVariables = [...]string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*",
	"TERM", "TERMINFO", "TERMINFO_DIRS", "COLORTERM", "NO_COLOR",
	"NVM_DIR", "CARGO_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "GOROOT", "GOPATH", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX",
	"LOCALE_ARCHIVE", "NIX_SSL_CERT_FILE", "NIX_LD", "NIX_LD_LIBRARY_PATH", "DEVELOPER_DIR", "SDKROOT",
	"SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA",
}

// Environment returns the variables for a command, sorted, and the names that it
// dropped for looking secret. It never passes on the host's proxy variables,
// the webhook's secret or a credential's source. It is all that a back end
// without a file view needs.
func Environment(settings *config.Settings, environ []string) (env, dropped []string) {
	variables, dropped := inherit(settings, environ, nil)
	return flatten(variables, settings.Environment.Set), dropped
}

func inherit(settings *config.Settings, environ []string, locators map[string]bool) (variables map[string]string, dropped []string) {
	hide := []string{hosttrust.WebhookSecretVariable}
	for _, credential := range settings.Credentials {
		hide = append(hide, credential.Env, credential.From.Env)
	}
	variables = make(map[string]string, len(environ))
	for _, pair := range environ {
		name, value, ok := strings.Cut(pair, "=")
		upper := strings.ToUpper(name)
		switch {
		case !ok || name == "" || isProxyVariable(upper):
		case slices.ContainsFunc(hide, func(hidden string) bool { return key(hidden) == key(name) }):
		case matchesAny(settings.Environment.Pass, name), locators[name]:
			variables[key(name)] = value
		case settings.Environment.Inherit == config.InheritMinimal && !isMinimal(key(name)):
		case upper == "SSH_AUTH_SOCK":
			// Worth passing only with its socket.
		case sensitive.Pair(name, value):
			dropped = append(dropped, name)
		default:
			variables[key(name)] = value
		}
	}
	dropBrokenGitConfig(variables)
	slices.Sort(dropped)
	return variables, dropped
}

// dropBrokenGitConfig drops git's numbered settings together, since git stops if one is missing.
func dropBrokenGitConfig(variables map[string]string) {
	for name := range variables {
		if number, ok := strings.CutPrefix(name, "GIT_CONFIG_KEY_"); ok {
			if _, whole := variables["GIT_CONFIG_VALUE_"+number]; !whole {
				delete(variables, "GIT_CONFIG_COUNT")
			}
		} else if number, ok := strings.CutPrefix(name, "GIT_CONFIG_VALUE_"); ok && variables["GIT_CONFIG_KEY_"+number] == "" {
			delete(variables, "GIT_CONFIG_COUNT")
		}
	}
}

// key is a name as the system compares it.
func key(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if !strings.Contains(pattern, "*") {
			return key(pattern) == key(name)
		}
		matched, _ := path.Match(key(pattern), key(name))
		return matched
	})
}

func isMinimal(name string) bool {
	for _, home := range toolHomes {
		if home.variable == name {
			return true
		}
	}
	return matchesAny(minimalVariables[:], name)
}

// isProxyVariable covers tools' own too, such as npm_config_https_proxy. GOPROXY names a registry.
func isProxyVariable(upper string) bool {
	for _, ending := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "FTP_PROXY", "SOCKS_PROXY", "RSYNC_PROXY", "GRPC_PROXY"} {
		if upper == ending || strings.HasSuffix(upper, "_"+ending) {
			return true
		}
	}
	return slices.Contains([]string{"NPM_CONFIG_PROXY", "NPM_CONFIG_NOPROXY", "PIP_PROXY", "YARN_PROXY", "EGRESSBOX_SOCKS", "EGRESSBOX_RUN"}, upper)
}

func flatten(variables, set map[string]string) []string {
	for name, value := range set {
		variables[key(name)] = value
	}
	return envlist.FromMap(variables)
}

// addEnvironment corrects the variables that would point at nothing inside.
func (b *builder) addEnvironment() {
	settings := b.in.Settings.Environment
	variables, dropped := inherit(b.in.Settings, b.in.Environ, b.locators)
	b.DroppedVariables = dropped
	for _, name := range settings.Pass {
		if _, passed := variables[name]; !passed && b.getenv(name) != "" {
			b.notice("the variable %s is not passed: the host's proxy settings and egressbox's secrets stay outside", name)
		}
	}
	dropUnless := func(level access.Level, names ...string) {
		for _, name := range names {
			if value, ok := variables[name]; ok && !slices.Contains(settings.Pass, name) && !b.reachable(value, level) {
				delete(variables, name)
			}
		}
	}
	_, hadTemp := variables["TMPDIR"]
	dropUnless(access.Write, "TMPDIR", "TMP", "TEMP", "TEMPDIR", "XDG_CACHE_HOME", "XDG_STATE_HOME", "GOCACHE", "GOTMPDIR")
	if !b.locators[runtimeDirVariable] {
		dropUnless(access.Write, runtimeDirVariable)
	}
	dropUnless(access.Read, "XDG_DATA_HOME", "GIT_CONFIG_GLOBAL", "OLDPWD", "XAUTHORITY")
	if config := variables["XDG_CONFIG_HOME"]; config != "" && !b.reachable(filepath.Join(config, "git", "config"), access.Read) {
		dropUnless(access.Read, "XDG_CONFIG_HOME")
	}
	if _, has := variables["TMPDIR"]; hadTemp && !has {
		variables["TMPDIR"] = "/tmp"
	}
	for _, name := range sessionVariables {
		if !slices.Contains(settings.Pass, name) && !b.locators[name] {
			delete(variables, name)
		}
	}
	if agent := b.getenv("SSH_AUTH_SOCK"); b.socketGranted(agent) {
		variables["SSH_AUTH_SOCK"] = b.files.Resolve(agent).Path
	} else if _, passed := variables["SSH_AUTH_SOCK"]; passed {
		delete(variables, "SSH_AUTH_SOCK")
		b.notice("SSH_AUTH_SOCK is not passed, since its socket is not granted; add %s to network.allowUnixSockets", agent)
	}
	b.addToolVariables(variables)
	b.trustRepository(variables)
	if b.git.config != "" {
		variables["GIT_CONFIG_GLOBAL"] = b.git.config
	}
	variables["PWD"], variables["HOME"] = b.Plan.Dir, b.home
	if b.files.Resolve(b.dirs.Home).Path == b.home {
		variables["HOME"] = b.dirs.Home
	}
	if b.runDir != nil {
		b.Plan.Env = b.macEnvironment(variables)
		return
	}
	b.addInstallVariables(variables)
	b.Plan.Env = flatten(variables, settings.Set)
}

// reachable reports whether a path, as it is spelled, gives that much access inside.
func (b *builder) reachable(path string, level access.Level) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	p := b.files.Resolve(path)
	for _, l := range p.Links {
		if b.links[l.Path] == "" && !b.visible(l.Path) {
			return false
		}
	}
	verdict := b.Rules.At(p.Path)
	return verdict.Level >= level || b.runDir == nil && verdict.Private && verdict.Rule.Path == p.Path || p.Path == "/dev/null"
}
