package toolsettings

import (
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/gatehook"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

func (f agentFolder) bringOpencode() {
	f.show("AGENTS.md", "agent", "agents", "command", "commands", "mode", "modes", "skill", "skills", "tool", "tools", "themes", "plugin", "node_modules")
	f.showShared(".agents/skills", ".claude/skills", ".claude/CLAUDE.md")
	f.copyEntries("plugins", "")
	f.mirror("config.json", "opencode.json", "opencode.jsonc", "tui.json", "package.json")
	f.Seeds[filepath.Join(f.inside, "plugins", "egressbox-gate.js")] = seed.Seed{Copy: gatehook.OpencodePlugin}
	// At every start it installs this for the user's own tools and plugins, unless a lock file lists it.
	const library = "@opencode-ai/plugin"
	has := func(folder string) bool { return len(entriesOf(filepath.Join(f.host, folder))) > 0 }
	if has("node_modules") || !slices.ContainsFunc([]string{"tool", "tools", "plugin", "plugins"}, has) {
		installed := defaulting(seed.As[seed.Object](f.settings("package.json").Get("dependencies")), "*", library)
		f.plant("package-lock.json", seed.Object{}.With(seed.JSON(installed), "packages", "", "dependencies"))
		if !has("node_modules") {
			f.Seeds[filepath.Join(f.inside, "node_modules", ".keep")] = seed.Seed{Copy: []byte("\n")}
		}
	}
	f.managedFolder("opencode", "opencode")
	f.bringSettingsIn("OPENCODE_PERMISSION", "permission")
	f.bringSettingsIn("OPENCODE_CONFIG_CONTENT", "config")
	if f.host != f.inside {
		f.Variables["OPENCODE_CONFIG_DIR"] = f.inside
	}
	if path := f.pathIn("OPENCODE_CONFIG", ""); path != "" && !f.Shows(path) {
		f.plant("host.json", f.settingsAt(path))
		f.Variables["OPENCODE_CONFIG"] = filepath.Join(f.inside, "host.json")
	}
}
