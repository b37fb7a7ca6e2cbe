package config

import (
	"path/filepath"
	"runtime"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
)

// packagePresets has what shows that each is wanted: the command, or a file at the project's root.
var packagePresets = []struct {
	name                string
	programs, manifests []string
}{
	{"npm", []string{"npm", "npx", "pnpm", "yarn", "bun"}, []string{"package.json"}},
	{"pypi", []string{"pip", "pip3", "uv", "uvx"}, []string{"pyproject.toml", "requirements.txt"}},
	{"go", []string{"go"}, []string{"go.mod"}},
	{"cargo", []string{"cargo"}, []string{"Cargo.toml"}},
	{"maven", []string{"mvn", "gradle"}, []string{"pom.xml", "build.gradle", "build.gradle.kts"}},
}

// A MissingPreset is not in force, though its tool is about to run.
type MissingPreset struct {
	Name, Program string
	// Files are those of the user that it would bring.
	Files []string
}

// MissingPresets looks at the command's program. An agent is taken to run the project's package tools.
func (s *Settings) MissingPresets(command []string) (missing []MissingPreset) {
	if s.inputs == nil {
		return nil
	}
	var program string // a sandbox that stays may have none
	if len(command) > 0 {
		program = filepath.Base(command[0])
	}
	request := &s.inputs.request
	isInProject := func(name string) bool {
		return request.Project != "" && fsutil.CanRead(filepath.Join(request.Project, name))
	}
	for _, preset := range packagePresets {
		found := MissingPreset{Name: preset.name, Program: program}
		if slices.Contains(s.Presets, preset.name) {
			continue
		} else if !slices.Contains(preset.programs, found.Program) {
			if len(s.agents) == 0 || !slices.ContainsFunc(preset.manifests, isInProject) {
				continue
			}
			found.Program = "the agent's " + preset.programs[0]
		}
		packagetool.Read(preset.name, packagetool.Host{
			Home: request.Dirs.Home, Project: request.Project, Environ: request.Env, MacOS: runtime.GOOS == "darwin",
			Read: func(path string) ([]byte, bool) {
				if fsutil.CanRead(path) {
					found.Files = append(found.Files, path)
				}
				return nil, false
			},
		})
		missing = append(missing, found)
	}
	return missing
}
