package fileview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
)

const (
	goBin = "go/bin"
	// maxInstalledNamed bounds the search for installed programs that the host's hide.
	maxInstalledNamed = 256
)

// An installPlace is where one variable sends what a tool installs for the user.
type installPlace struct {
	preset, variable string
	// inside lies in [packagetool.InstallFolder], and usual in the host's home.
	inside, usual string
	// holdsHostTools says that the variable would hide what the host has there, which may be shown.
	holdsHostTools bool
}

var installPlaces = [...]installPlace{
	{preset: "npm", variable: "npm_config_prefix"},
	{preset: "npm", variable: "pnpm_config_global_dir", inside: "pnpm"},
	{preset: "npm", variable: "pnpm_config_global_bin_dir", inside: "bin"},
	{preset: "npm", variable: "BUN_INSTALL_GLOBAL_DIR", inside: "bun/global", usual: ".bun/install/global"},
	{preset: "npm", variable: "BUN_INSTALL_CACHE_DIR", inside: "bun/cache", usual: ".bun/install/cache"},
	{preset: "npm", variable: "BUN_INSTALL_BIN", inside: "bin", usual: ".bun/bin"},
	{preset: "pypi", variable: "UV_TOOL_DIR", inside: "uv/tools", usual: ".local/share/uv/tools"},
	{preset: "pypi", variable: "UV_TOOL_BIN_DIR", inside: "bin", usual: ".local/bin"},
	{preset: "pypi", variable: "UV_PYTHON_INSTALL_DIR", inside: "uv/python", usual: ".local/share/uv/python", holdsHostTools: true},
	{preset: "pypi", variable: "UV_PYTHON_BIN_DIR", inside: "bin", usual: ".local/bin"},
	{preset: "pypi", variable: "PIPX_HOME", inside: "pipx", usual: ".local/share/pipx"},
	{preset: "pypi", variable: "PIPX_BIN_DIR", inside: "bin", usual: ".local/bin"},
	{preset: "pypi", variable: "PIPX_MAN_DIR", inside: "share/man", usual: ".local/share/man"},
	{preset: "pypi", variable: "PYTHONUSERBASE", usual: ".local/lib", holdsHostTools: true},
	{preset: "cargo", variable: "CARGO_INSTALL_ROOT", usual: ".cargo"},
	{preset: "go", variable: "GOBIN", inside: "bin", usual: goBin},
}

func (b *builder) hasPreset(name string) bool { return slices.Contains(b.in.Settings.Presets, name) }

// installFolders returns those that keep what the presets' tools install.
func (b *builder) installFolders() (folders []config.Path) {
	if slices.ContainsFunc(installPlaces[:], func(place installPlace) bool { return b.hasPreset(place.preset) }) {
		folders = append(folders, config.Path{Path: filepath.Join(b.dirs.Home, packagetool.InstallFolder), Source: builtIn})
	}
	// Scripts expect what they install in GOPATH/bin, so GOBIN is set only where the host's tools are there.
	if usual := filepath.Join(b.dirs.Home, goBin); b.hasPreset("go") && !b.shows(usual) {
		folders = append(folders, config.Path{Path: usual, Source: builtIn})
	}
	return folders
}

// keptAt returns the lasting path of a folder in home, or "" if it is not kept. On macOS, home has a new path in each run.
func (b *builder) keptAt(name string) string {
	path := b.files.Resolve(filepath.Join(b.dirs.Home, name)).Path
	if b.runDir != nil || b.caches[path] == "" {
		return b.caches[path]
	}
	return path
}

// addInstallVariables leads the tools away from the host's folders, unless the user has made those writable.
func (b *builder) addInstallVariables(variables map[string]string) {
	folder := b.keptAt(packagetool.InstallFolder)
	if folder == "" {
		return
	}
	for _, place := range installPlaces {
		if !b.hasPreset(place.preset) || !b.needsMoving(place) {
			continue
		}
		// npm takes its variables in any case of letters.
		delete(variables, strings.ToUpper(place.variable))
		if place.usual != goBin || b.keptAt(goBin) == "" {
			variables[place.variable] = filepath.Join(folder, place.inside)
		}
	}
	// They come last, so that one run's install script cannot replace the git or the agent of the next.
	search := filepath.SplitList(variables["PATH"])
	for _, bin := range [][2]string{{packagetool.InstallFolder, "bin"}, {goBin, "."}} {
		kept := b.keptAt(bin[0])
		if entry := filepath.Join(kept, bin[1]); kept != "" && len(search) > 0 && !slices.Contains(search, entry) {
			b.noteHidden(bin[0], bin[1])
			search = append(search, entry)
			variables["PATH"] = strings.Join(search, string(filepath.ListSeparator))
		}
	}
}

// prepareNpmPrefix makes the folder without which npm fails to list, or look among, its global packages.
func (v *View) prepareNpmPrefix() {
	prefix := envlist.Get(v.Plan.Env, "npm_config_prefix")
	for path, store := range v.caches {
		if filepath.Base(path) == packagetool.InstallFolder && (prefix == path || prefix == store) {
			_ = os.Mkdir(filepath.Join(store, "lib"), 0o700) // it is usually there
		}
	}
}

func (b *builder) needsMoving(place installPlace) bool {
	environment := b.in.Settings.Environment
	host := ""
	if place.usual != "" {
		host = filepath.Join(b.dirs.Home, place.usual)
	}
	for _, name := range []string{place.variable, strings.ToUpper(place.variable)} {
		if _, isSet := environment.Set[name]; isSet || matchesAny(environment.Pass, name) {
			return false
		} else if moved := b.getenv(name); filepath.IsAbs(moved) {
			host = moved
		}
	}
	if host == "" {
		return true
	}
	p := b.files.Resolve(host)
	return !b.writable(p.Path) && (!place.holdsHostTools || !p.Exists() || !b.visible(p.Path))
}

// noteHidden names the installed programs that an earlier folder on PATH has too.
func (b *builder) noteHidden(kept, bin string) {
	root, err := os.OpenRoot(b.caches[b.files.Resolve(filepath.Join(b.dirs.Home, kept)).Path])
	if err != nil {
		return
	}
	defer root.Close()
	// A sandbox could have left anything there, and opening a pipe would wait.
	folder, err := root.OpenFile(bin, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxInstalledNamed)
	names = slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(filepath.SplitList(b.getenv("PATH")), func(entry string) bool {
			if !filepath.IsAbs(entry) || isWindowsDrive(entry) {
				return false
			}
			p := b.files.Resolve(filepath.Join(entry, name))
			return p.IsFile() && b.visible(p.Path)
		})
	})
	if slices.Sort(names); len(names) > 0 {
		b.notice("the host's %.200s comes first on PATH; to use what was installed for this project, call it in ~/%s", strings.Join(names, ", "), filepath.Join(kept, bin))
	}
}
