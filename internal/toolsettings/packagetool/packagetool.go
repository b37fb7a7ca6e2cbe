// Package packagetool reads the user's settings for package tools. It returns copies
// without secrets or the host's folders, and the registries that they name.
package packagetool

import (
	"bytes"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// InstallFolder lies in home, and takes what is installed "globally". It lasts for the project.
const InstallFolder = ".project-tools"

// Host is what the settings are read from. Only Read must be set among its functions.
type Host struct {
	Home, Project string
	Environ       []string
	MacOS         bool
	Known
	// Bundle holds the certificates that a client must trust, if any host is intercepted.
	Bundle []byte

	Read func(path string) (content []byte, ok bool)
	// Shows reports whether the sandbox sees the host's own path.
	Shows func(path string) bool
	// CouldWrite reports whether a sandbox could have written a file.
	CouldWrite func(path string) bool
	// Gives reports whether the sandbox gets a variable even if it is secret, or a placeholder in it.
	Gives func(variable string) bool
	// Withholds reports whether a variable is the source of a credential.
	Withholds func(variable string) bool
	// Placeholder returns what stands for the credential of a registry, or "".
	Placeholder func(registry *url.URL) string
}

// Known is what was learned when the preset was loaded.
type Known struct {
	// RegistryLists are the tool's own answers, each with one URL or more.
	RegistryLists []string
	GlobalNpmrc   string
	// PnpmStore is the store that pnpm must use inside, if any.
	PnpmStore string
}

// Settings are one preset's.
type Settings struct {
	// Files are by their path inside.
	Files     map[string][]byte
	Variables map[string]string
	// Netrc holds lines for ~/.netrc, which several tools share.
	Netrc      string
	Registries []Registry
	// OverridesNpm says that Yarn, pnpm or bun has a registry of its own, which npm's must not replace.
	OverridesNpm bool
	// ChosenPnpmStore is the store that the user's settings name, if any.
	ChosenPnpmStore string
	// Notices name what could not be kept.
	Notices []string
}

// A Registry is a place to fetch from. Its URL holds no credential.
type Registry struct {
	URL *url.URL
	// IsUsers says that neither a sandbox nor a repository around the project can have named it.
	IsUsers bool
	// isChosen says that a setting names it, which the sandbox does not read for itself.
	isChosen bool
}

type reader struct {
	Host
	Settings
	// logins are the user names that went with a password, by host.
	logins map[string]string
	// signedIn are the hosts whose secret was left out.
	signedIn map[string]bool
}

// Presets returns the names that [Read] knows, beside [Mise].
func Presets() []string { return []string{"npm", "pypi", "go", "cargo", "maven", "github"} }

// Read returns nothing for a preset that is no package tool's.
func Read(preset string, host Host) Settings {
	for _, ask := range []*func(string) bool{&host.Shows, &host.CouldWrite, &host.Gives, &host.Withholds} {
		if *ask == nil {
			*ask = func(string) bool { return false }
		}
	}
	if host.Placeholder == nil {
		host.Placeholder = func(*url.URL) string { return "" }
	}
	r := &reader{host, Settings{Files: map[string][]byte{}, Variables: map[string]string{}}, map[string]string{}, map[string]bool{}}
	for _, list := range host.RegistryLists {
		filter{reader: r}.noteRegistries(list)
	}
	switch preset {
	case "npm":
		r.readNpmFamily()
	case "pypi":
		r.readPip()
		r.readUv()
		r.writeNetrc()
	case "go":
		r.readGo()
		r.writeNetrc()
	case "cargo":
		r.readCargo()
	case "maven":
		r.readMaven()
		r.readGradle()
	case "github":
		r.readGh()
	case Mise:
		r.readMise()
	}
	r.noteLostSignIns()
	return r.Settings
}

// noteLostSignIns explains the 401 that is to come. It passes over a tool's default registry, which needs no sign-in.
func (r *reader) noteLostSignIns() {
	for _, registry := range r.Registries {
		if host := registry.URL.Host; registry.isChosen && r.signedIn[host] && r.Placeholder(registry.URL) == "" {
			delete(r.signedIn, host)
			r.Notices = append(r.Notices, fmt.Sprintf(`your sign-in for %s stays outside; to use it, add an entry for that host to "credentials"`, host))
		}
	}
}

func (r *reader) getenv(name string) string { return envlist.Get(r.Environ, name) }

func (r *reader) inHome(name string) string { return filepath.Join(r.Home, name) }

// pathIn returns the path that a variable holds, or else the usual one.
func (r *reader) pathIn(variable, usual string) string {
	moved := r.getenv(variable)
	if rest, ok := strings.CutPrefix(moved, "~/"); ok {
		return r.inHome(rest)
	} else if filepath.IsAbs(moved) {
		return filepath.Clean(moved)
	}
	return usual
}

func (r *reader) inConfig(name string) string {
	return filepath.Join(r.pathIn("XDG_CONFIG_HOME", r.inHome(".config")), name)
}

// above returns the folders around the project, the nearest first. Tools look there, and a sandbox sees them empty.
func (r *reader) above() (folders []string) {
	for folder := r.Project; folder != filepath.Dir(folder) && filepath.IsAbs(folder); {
		folder = filepath.Dir(folder)
		folders = append(folders, folder)
	}
	return folders
}

// isUsers is true of a variable's name too.
func (r *reader) isUsers(source string) bool {
	return !filepath.IsAbs(source) || !r.CouldWrite(source) && !slices.ContainsFunc(r.above(), func(folder string) bool {
		return fsutil.Within(source, folder) && !fsutil.Within(r.Home, folder)
	})
}

// lose names what does not apply inside, unless the user has granted the file itself.
func (r *reader) lose(source, format string, args ...any) {
	if !filepath.IsAbs(source) || !r.Shows(source) {
		r.Notices = append(r.Notices, fmt.Sprintf(format, args...))
	}
}

// text returns a file with no byte order mark, and with Unix line ends.
func (r *reader) text(path string) (string, bool) {
	content, ok := r.Read(path)
	if !ok {
		return "", false
	} else if bytes.IndexByte(content, 0) >= 0 {
		r.lose(path, "your settings in %s do not apply inside: it is not UTF-8 text; save it as that", path)
		return "", false
	}
	text := string(bytes.TrimPrefix(content, []byte("\ufeff")))
	if !utf8.ValidString(text) {
		latin1 := make([]rune, len(content))
		for i, b := range content {
			latin1[i] = rune(b)
		}
		text = string(latin1)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), true
}

// put gives the sandbox a copy of source at path.
func (r *reader) put(source, path, content string) {
	if _, exists := r.Read(source); exists && source != path && r.Shows(path) {
		r.lose(source, "your settings in %s do not apply inside, where the host's own %s is shown; grant them too with --read", source, path)
	}
	r.Files[path] = []byte(content)
}

// putInConfig serves whether or not XDG_CONFIG_HOME survives inside.
func (r *reader) putInConfig(name, content string) {
	source := r.inConfig(name)
	if !r.MacOS || fsutil.Within(source, r.Home) {
		r.Files[source] = []byte(content)
	}
	r.put(source, r.inHome(filepath.Join(".config", name)), content)
}

// putMoved puts a file at its usual path, and leads back the variables that moved it.
func (r *reader) putMoved(source, usual, content string, variables ...string) {
	r.put(source, usual, content)
	for _, variable := range variables {
		if r.getenv(variable) != "" && !r.Shows(source) {
			r.Variables[variable] = usual
		}
	}
}

// putAbove puts a copy in one of the folders around the project.
func (r *reader) putAbove(path, content string) {
	if r.MacOS {
		r.lose(path, "your settings in %s do not apply inside, since macOS cannot show a copy there; grant it with --read", path)
		return
	}
	r.Files[path] = []byte(content)
}
