package packagetool

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// readPnpm brings rc, which pnpm reads up to version 10, and config.yaml, which it reads from 11 on.
func (r *reader) readPnpm(signIns map[string]string) {
	folder, put := r.inConfig("pnpm"), func(name, content string) { r.putInConfig("pnpm/"+name, content) }
	if r.MacOS && r.getenv("XDG_CONFIG_HOME") == "" {
		folder = r.inHome("Library/Preferences/pnpm")
		put = func(name, content string) { r.Files[filepath.Join(folder, name)] = []byte(content) }
	}
	rc, auth := npmrc{signIns: signIns}, npmrc{signIns: signIns}
	r.readNpmrc(filepath.Join(folder, "rc"), &rc)
	r.readNpmrc(filepath.Join(folder, "auth.ini"), &auth)
	r.OverridesNpm = r.OverridesNpm || rc.hasRegistry
	// Version 10 has only npm's variables for these, and npm warns of each that it does not know.
	if r.PnpmStore != "" {
		rc.lines = append(rc.lines, "store-dir="+r.PnpmStore)
	}
	if !r.MacOS {
		rc.lines = append(rc.lines, "global-dir="+r.inHome(InstallFolder+"/pnpm"), "global-bin-dir="+r.inHome(InstallFolder+"/bin"))
	}
	for name, lines := range map[string][]string{"rc": rc.lines, "auth.ini": auth.lines} {
		if len(lines) > 0 {
			put(name, strings.Join(lines, "\n")+"\n")
		}
	}

	path := filepath.Join(folder, "config.yaml")
	var chosen struct {
		StoreDir string `yaml:"storeDir"`
	}
	if content, ok := r.Read(path); ok && yamlFormat.unmarshal(content, &chosen) == nil {
		filter{r, npmDialect, path}.notePnpmStore("storeDir", chosen.StoreDir)
	}
	if settings, ok := r.readTable(path, yamlFormat, npmDialect); ok {
		put("config.yaml", yamlFormat.encode(settings))
	}
	for _, name := range []string{"NPM_CONFIG_STORE_DIR", "npm_config_store_dir", "PNPM_CONFIG_STORE_DIR", "pnpm_config_store_dir"} {
		if r.getenv("npm_execpath") == "" {
			filter{r, npmDialect, name}.notePnpmStore("storeDir", r.getenv(name))
		}
	}
}

func (f filter) notePnpmStore(key, value string) {
	if plain(key) != "storedir" || value == "" || !f.isUsers(f.source) {
		return
	}
	value, _ = f.expand(value)
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		value = f.inHome(rest)
	}
	f.ChosenPnpmStore = value
}

// UsualPnpmStore returns the store that pnpm picks on a Linux host: the one in home if it can link from there
// to the project, or else one at the top of the project's file system. Inside it can link from neither, and
// would pick a third, which makes each side refuse the other's node_modules.
func UsualPnpmStore(host Host) string {
	r := reader{Host: host}
	inHome := filepath.Join(r.pathIn("PNPM_HOME", filepath.Join(r.pathIn("XDG_DATA_HOME", r.inHome(".local/share")), "pnpm")), "store")
	project, _ := fsutil.IDOf(cmp.Or(host.Project, host.Home))
	isBesideProject := func(path string) bool {
		id, exists := fsutil.IDOf(path)
		return exists && id.SharesDeviceWith(project)
	}
	existing := inHome
	for _, err := os.Stat(existing); err != nil && existing != filepath.Dir(existing); _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	if isBesideProject(existing) || host.Project == "" {
		return inHome
	}
	top := ""
	for _, folder := range r.above() {
		if isBesideProject(folder) && fsutil.CanWrite(folder) {
			top = filepath.Join(folder, ".pnpm-store")
		}
	}
	return top
}
