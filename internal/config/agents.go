package config

import (
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
)

var agentNames = []string{"claude", "codex"}

// An agentPreset names the folder in which an agent keeps its sign-in, history and settings.
type agentPreset struct {
	Folder   string `json:"folder"`
	Variable string `json:"variable"` // tells the agent where the folder is
	// RunsOnHost is what the agent would later run or obey outside the sandbox.
	RunsOnHost []string `json:"runsOnHost"`
}

// grantAgent gives the agent a folder of its own for each project, unless the
// user grants the real one. A list of dangerous files cannot make the real one
// safe: on Linux, one that is absent at launch can be created.
func (m *merger) grantAgent(p *preset) {
	for _, folder := range m.presetPaths(p, p.Agent.Folder) {
		m.setByPreset(p, p.Agent.Variable, folder.Path)
		if slices.ContainsFunc(m.Filesystem.AllowWrite, func(granted Path) bool { return fsutil.Within(folder.Path, granted.Path) }) {
			m.Filesystem.DenyWrite = append(m.Filesystem.DenyWrite, m.presetPaths(p, p.Agent.RunsOnHost...)...)
		} else {
			m.Filesystem.Caches = append(m.Filesystem.Caches, folder)
		}
	}
}
