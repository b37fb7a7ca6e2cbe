package fileview

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	toolRule = "tool on PATH"
	miseHome = ".local/share/mise"
	// maxToolEntries bounds the search for links in one folder on PATH.
	maxToolEntries = 4096
)

// toolHomes hold programs and no credentials, so each is shown whole once PATH leads into it.
var toolHomes = [...]struct{ variable, usual string }{
	{"PYENV_ROOT", ".pyenv"}, {"RBENV_ROOT", ".rbenv"}, {"NODENV_ROOT", ".nodenv"}, {"GOENV_ROOT", ".goenv"},
	{"VOLTA_HOME", ".volta"}, {"ASDF_DATA_DIR", ".asdf"}, {"MISE_DATA_DIR", miseHome},
	{"SDKMAN_CANDIDATES_DIR", ".sdkman/candidates"}, {"RUSTUP_HOME", ".rustup"}, {"HOMEBREW_PREFIX", ".linuxbrew"},
	{"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"}, {"UV_TOOL_DIR", ".local/share/uv/tools"},
	{"", ".local/share/pipx/venvs"}, {"", ".local/share/pipx/shared"}, {"", ".local/pipx/venvs"}, {"", ".local/pipx/shared"},
}

// versionFiles choose what a shim starts, by the tools' home. Each is looked for in home and above the project.
var versionFiles = [...]struct{ home, names string }{
	{".pyenv", ".python-version"}, {".rbenv", ".ruby-version"}, {".nodenv", ".node-version"}, {".goenv", ".go-version"},
	{".rustup", "rust-toolchain rust-toolchain.toml"},
	{".asdf", ".tool-versions .asdfrc .nvmrc .node-version .ruby-version .python-version"},
	{miseHome, ".tool-versions .nvmrc .node-version .ruby-version .python-version .go-version"},
}

// toolHome returns the folder that goes by a usual name.
func (b *builder) toolHome(usual string) string {
	for _, home := range toolHomes {
		if home.usual == usual && home.variable != "" && filepath.IsAbs(b.getenv(home.variable)) {
			return filepath.Clean(b.getenv(home.variable))
		}
	}
	if data := b.getenv("XDG_DATA_HOME"); usual == miseHome && filepath.IsAbs(data) {
		return filepath.Join(data, "mise")
	}
	return filepath.Join(b.home, usual)
}

func (b *builder) showTool(path string) bool { return b.grantImplicit(toolRule, b.files.Resolve(path)) }

// addTools shows the programs on PATH, and what they need to run.
func (b *builder) addTools() {
	for _, entry := range filepath.SplitList(b.getenv("PATH")) {
		if !filepath.IsAbs(entry) || isWindowsDrive(entry) {
			continue
		}
		p := b.files.Resolve(entry)
		planted, verdict := b.trust.PlantedLink(p), b.Rules.At(p.Path)
		// A folder that is shown by itself still lacks what its links lead to.
		alone := verdict.Rule.Path == p.Path && (verdict.Rule.Name == toolRule || verdict.Rule.Name == "allowRead")
		switch {
		case !p.IsFolder():
		case verdict.Level > access.None && (planted != "" || !alone):
			b.grantImplicit(toolRule, p)
		case planted != "":
			b.notice("%s on PATH is not shown: a sandbox could have made the link %s; if you mean %s, grant it with --read", entry, planted, p.Path)
		case verdict.Level == access.None && b.holdsPrivateFolder(p.Path):
			b.notice("%s on PATH is not shown, since it holds more than tools; grant a program in it with --read", entry)
		case b.showToolHome(filepath.Clean(entry)) || b.showToolHome(p.Path):
			b.grantImplicit(toolRule, p)
		default:
			b.showInstallation(filepath.Dir(p.Path), filepath.Base(p.Path))
			b.grantImplicit(toolRule, p)
			b.showPrograms(p.Path)
		}
	}
	b.showTrustStores()
	b.copySSHIncludes()
	// The link to a project's interpreter cannot be trusted, so uv's are shown without one.
	if b.root != "" && b.files.Lstat(filepath.Join(b.root, ".venv")).Err == nil {
		b.showTool(b.toolHome(".local/share/uv/python"))
	}
}

// isWindowsDrive spots the folders that WSL adds to PATH. They are slow, and their programs cannot run inside.
func isWindowsDrive(entry string) bool {
	rest, ok := strings.CutPrefix(entry, "/mnt/")
	return ok && len(rest) > 1 && rest[1] == '/'
}

func (b *builder) showToolHome(path string) bool {
	for _, home := range toolHomes {
		folder := b.toolHome(home.usual)
		if !fsutil.Within(path, folder) || !b.showTool(folder) {
			continue
		}
		b.showVersionFiles(home.usual)
		if filepath.Base(home.usual) == "venvs" {
			b.showTool(filepath.Join(folder, "..", "shared"))
		}
		return true
	}
	return false
}

// showVersionFiles keeps a shim from starting another version than it does on the host.
func (b *builder) showVersionFiles(usualHome string) {
	for _, files := range versionFiles {
		if files.home != usualHome {
			continue
		}
		folders := []string{b.home}
		for folder := b.root; folder != filepath.Dir(folder) && folder != ""; folder = filepath.Dir(folder) {
			folders = append(folders, filepath.Dir(folder))
		}
		for _, folder := range folders {
			for name := range strings.FieldsSeq(files.names) {
				// A link could lead anywhere, and a repository around the project could have brought it.
				if p := b.files.Resolve(filepath.Join(folder, name)); p.IsFile() && (folder == b.home || len(p.Links) == 0) {
					b.grantImplicit(toolRule, p)
				}
			}
		}
	}
}

func (b *builder) hasOnPath(folder string) bool {
	return slices.ContainsFunc(filepath.SplitList(b.getenv("PATH")), func(entry string) bool { return fsutil.Within(entry, folder) })
}

// showInstallation shows the parts of a prefix that the programs in its bin folder load.
func (b *builder) showInstallation(prefix, bin string) {
	if bin != "bin" || b.holdsPrivateFolder(prefix) {
		return
	}
	has := func(name string) bool { return b.files.Lstat(filepath.Join(prefix, name)).Err == nil }
	switch {
	case prefix == b.files.Resolve(filepath.Join(b.home, ".local")).Path:
		// Its share and state folders hold every program's data.
		b.showTool(filepath.Join(prefix, "lib"))
		return
	case (has("pkg/tool") && has("VERSION") || has("lib/modules") && has("release")) && !b.trust.Covers(prefix):
		b.showTool(prefix) // Go or Java
		return
	}
	parts := []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"}
	if has("conda-meta") {
		parts = append(parts, "conda-meta", "ssl")
	}
	if has("boot") && has("conf/settings.xml") {
		parts = append(parts, "boot", "conf/logging") // Maven, without the passwords in its settings
	}
	for _, part := range parts {
		b.showTool(filepath.Join(prefix, part))
	}
}

// showPrograms follows the links in a folder on PATH.
func (b *builder) showPrograms(bin string) {
	folder, err := os.Open(bin)
	if err != nil {
		return
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(maxToolEntries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		switch entry.Name() {
		case "rustup":
			b.showTool(b.toolHome(".rustup"))
			b.showVersionFiles(".rustup")
		case "uv":
			b.showTool(b.toolHome(".local/share/uv/python"))
		}
		if entry.Type()&fs.ModeSymlink != 0 {
			b.showProgram(filepath.Join(bin, entry.Name()), true)
		}
	}
}

func (b *builder) showProgram(path string, withInterpreter bool) {
	p := b.files.Resolve(path)
	if len(p.Links) == 1 && filepath.Dir(p.Path) == filepath.Dir(path) {
		return // another name for a program beside it
	}
	if !p.IsFile() || p.Info.Mode()&0o111 == 0 || b.trust.PlantedLink(p) != "" {
		return
	}
	bin := filepath.Dir(p.Path)
	prefix := filepath.Dir(bin)
	if !b.visible(p.Path) && !b.showToolHome(p.Path) {
		if before, _, ok := strings.Cut(p.Path, "/node_modules/"); ok {
			b.showTool(before + "/node_modules")
		} else if filepath.Base(bin) == "bin" && !b.holdsPrivateFolder(prefix) {
			b.showInstallation(prefix, "bin")
			b.showTool(bin)
		}
	}
	b.grantImplicit(toolRule, p)
	// A script of a virtual environment names that environment's interpreter.
	if withInterpreter && b.files.Lstat(filepath.Join(prefix, "pyvenv.cfg")).Err == nil {
		b.showProgram(filepath.Join(bin, "python"), false)
	}
}
