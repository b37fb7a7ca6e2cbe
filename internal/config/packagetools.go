package config

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
	"github.com/egressbox/egressbox/sandbox"
)

// KnownOfTool returns what loading a preset has learned of its package tool.
func (s *Settings) KnownOfTool(preset string) packagetool.Known {
	if s.inputs == nil {
		return packagetool.Known{}
	}
	store := s.inputs.presets
	store.mutex.Lock()
	defer store.mutex.Unlock()
	if p := store.loaded[preset]; p != nil {
		return p.known
	}
	return packagetool.Known{}
}

// findRegistries allows those that the tool names when it is asked, and those in the user's files for it and its kin.
func (p *preset) findRegistries(name string, request *Request, host toolHost, asksNoTool bool) {
	var found registries
	var failure error
	if tool, ok := registryTool(name); ok {
		if program, err := host.Find(tool.program); err != nil {
			found, failure = tool.registriesInVariables(host)
		} else if !asksNoTool {
			found, failure = tool.registries(host, program)
		}
	}
	if failure != nil {
		found = registries{}
	}
	for _, variable := range sortedKeys(found.Variables) {
		clean := sensitive.RedactPaths(found.Variables[variable])
		p.known.RegistryLists = append(p.known.RegistryLists, clean)
		if clean != found.Variables[variable] && (name == "npm" || request.getenv(variable) == "") {
			delete(found.Variables, variable) // it would outrank the user's own setting, once that is granted
		} else {
			found.Variables[variable] = clean
		}
	}
	if name == "npm" && len(found.Files) > 1 {
		p.known.GlobalNpmrc = found.Files[1]
	}
	files := packagetool.Host{
		Home: request.Dirs.Home, Project: request.Project, Environ: request.Env, MacOS: runtime.GOOS == "darwin",
		Known: packagetool.Known{GlobalNpmrc: p.known.GlobalNpmrc}, CouldWrite: host.Writable, Read: readToolFile,
	}
	settings := packagetool.Read(name, files)
	for _, registry := range settings.Registries {
		if registry.IsUsers {
			found.add(registry.URL.String())
		}
	}
	if name == "npm" {
		if !asksNoTool {
			found.addYarns(host)
		}
		// A variable would outrank the nearer setting, and fetch a private package's name from another registry.
		if settings.OverridesNpm || request.projectMentions("registry") {
			found.Variables = nil
		}
		if runtime.GOOS == "linux" && !request.projectMentions("store-dir", "storedir") {
			p.known.PnpmStore = cmp.Or(settings.ChosenPnpmStore, packagetool.UsualPnpmStore(files))
		}
	}
	p.addRegistries(found, failure)
}

// readToolFile leaves it to the file view to say what cannot be read.
func readToolFile(path string) ([]byte, bool) {
	content, err := fsutil.ReadSmall(path, maxRepositorySize)
	return content, err == nil
}

func (r *registries) addYarns(host toolHost) {
	yarn := yarnTool(host.dirs.Home)
	if program, err := host.Find(yarn.program); err == nil {
		answer, _ := yarn.registries(host, program) // its registry is then a new host like any other
		for _, rule := range answer.Hosts {
			if !slices.Contains(r.Hosts, rule) {
				r.Hosts = append(r.Hosts, rule)
			}
		}
	}
}

// projectMentions looks for a word in the project's own settings for npm and its kin. It must lead to no grant.
func (r *Request) projectMentions(words ...string) bool {
	if r.Project == "" {
		return false
	}
	folders := []string{r.Project}
	for folder := r.WorkDir; folder != r.Project && fsutil.Within(folder, r.Project); folder = filepath.Dir(folder) {
		folders = append(folders, folder)
	}
	for _, folder := range folders {
		for _, name := range []string{".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "pnpm-workspace.yaml"} {
			content, _ := readToolFile(filepath.Join(folder, name))
			if slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(bytes.ToLower(content), []byte(word)) }) {
				return true
			}
		}
	}
	return false
}

func (p *preset) addRegistries(found registries, failure error) {
	if failure != nil {
		effect := "it may lack a registry"
		if p.isEmpty = len(found.Hosts) == 0; p.isEmpty {
			effect = "it allows no registry"
		}
		p.notices = append(p.notices, fmt.Sprintf("%s: %v; mend that, or put the registry in network.allowedDomains", effect, failure))
	}
	p.registry = p.rules(found.Hosts)
	maps.Copy(p.Set, found.Variables)
	if found.IsDefault {
		p.Hosts = append(p.Hosts, p.HostsOfDefaultRegistry...)
	}
}

// keepPnpmStore puts the project's own store at the path of the host's, which node_modules records.
func (m *merger) keepPnpmStore(p *preset) {
	store := p.known.PnpmStore
	if store == "" || m.Isolation.Backend == sandbox.App {
		return
	}
	m.setByPreset(p, "pnpm_config_store_dir", store)
	if filepath.IsAbs(store) && !slices.ContainsFunc(m.Filesystem.Caches, func(cache Path) bool { return cache.Path == store }) {
		m.Filesystem.Caches = append(m.Filesystem.Caches, m.presetPaths(p, store)...)
	}
}
