package toolsettings

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

// managedFolder returns where an administrator sets an agent's rules, and shows it. On macOS that is no system folder.
func (f agentFolder) managedFolder(onLinux, onMacOS string) string {
	if f.HasMounts {
		return filepath.Join("/etc", onLinux)
	}
	folder := filepath.Join("/Library/Application Support", onMacOS)
	f.showPath(folder)
	return folder
}

// peek returns settings that the agent reads for itself, and whose faults it reports.
func peek(path string) seed.Object {
	content, _ := fsutil.ReadSmall(path, maxFileSize)
	settings, _ := seed.Parse(path, content)
	return settings
}

// checkHooksIn is for a file that outranks the user's, and that egressbox cannot change.
func (f agentFolder) checkHooksIn(file string, off bool, path ...string) {
	if string(peek(file).Get(path...)) == string(seed.JSON(off)) {
		f.notice("%s switches the gate's hook off, so %s's shell commands do not pass the command gate", file, f.preset)
	}
}

func (f agentFolder) checkHooksInProject(name string, off bool, path ...string) {
	if f.Project != "" {
		f.checkHooksIn(filepath.Join(f.Project, name), off, path...)
	}
}

func (f agentFolder) checkManagedClaude() {
	folder := f.managedFolder("claude-code", "ClaudeCode")
	files, _ := filepath.Glob(filepath.Join(folder, "managed-settings.d", "*.json"))
	for _, file := range append(files, filepath.Join(folder, "managed-settings.json")) {
		f.checkHooksIn(file, true, "disableAllHooks")
		f.checkHooksIn(file, true, "allowManagedHooksOnly")
		if seed.As[bool](peek(file).Get("sandbox", "enabled")) && !f.canNest() {
			f.notice("%s asks for claude's own sandbox, which cannot start in this one%s", file, f.nestingAdvice("; "))
		}
	}
}

// withCodexsSystemMode gives the user's settings the mode beneath them, which the preset's own would else override unseen.
func (f agentFolder) withCodexsSystemMode(settings seed.Object) seed.Object {
	const folder = "/etc/codex"
	for _, name := range []string{"managed_config.toml", "requirements.toml"} {
		file := filepath.Join(folder, name)
		f.checkHooksIn(file, false, "features", "hooks")
		managed := peek(file)
		modes := seed.As[[]string](managed.Get("allowed_sandbox_modes"))
		if mode := seed.As[string](managed.Get("sandbox_mode")); mode != "" {
			modes = []string{mode}
		}
		if modes != nil && !slices.Contains(modes, codexUnconfined) && !f.canNest() {
			f.notice("Codex's commands will fail, since %s asks for its own sandbox, which cannot start in this one%s", file, f.nestingAdvice("; "))
		}
	}
	if len(settings.Only("sandbox_mode", "default_permissions")) > 0 {
		return settings
	}
	return slices.Concat(settings, peek(filepath.Join(folder, "config.toml")).Only("sandbox_mode", "default_permissions"))
}

// withGeminisSystemRules makes up for Gemini skipping the administrator's files unless root owns them, as none seems to in a user's sandbox.
func (f agentFolder) withGeminisSystemRules(settings seed.Object) seed.Object {
	folder := f.managedFolder("gemini-cli", "GeminiCli")
	isSkipped := func(path string) bool {
		_, err := os.Stat(path)
		if err != nil || f.Shows(path) && os.Getuid() == 0 || !f.HasMounts && fsutil.Within(path, folder) || f.CouldWrite(path) {
			return false
		}
		f.notice("gemini skips %s inside, so it is brought as settings of your own, which a project's can outrank", path)
		return true
	}
	overrides := f.pathIn("GEMINI_CLI_SYSTEM_SETTINGS_PATH", filepath.Join(folder, "settings.json"))
	if defaults := f.pathIn("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", filepath.Join(filepath.Dir(overrides), "system-defaults.json")); isSkipped(defaults) {
		settings = layerGemini(f.settingsAt(defaults), settings)
	}
	if isSkipped(overrides) {
		settings = layerGemini(settings, f.settingsAt(overrides))
	} else {
		f.checkHooksIn(overrides, false, "hooksConfig", "enabled")
	}
	if policies := filepath.Join(folder, "policies"); isSkipped(policies) {
		for _, entry := range entriesOf(policies) {
			if filepath.Ext(entry.Name()) == ".toml" {
				f.copyFile(filepath.Join(policies, entry.Name()), filepath.Join("policies", "system-"+entry.Name()))
			}
		}
	}
	return settings
}

// layerGemini adds lists up, but not those that say what is allowed.
func layerGemini(under, over seed.Object) seed.Object {
	merged := seed.Merge(under, nil, over)
	for _, path := range [][]string{{"tools", "core"}, {"tools", "allowed"}, {"mcp", "allowed"}, {"security", "allowedExtensions"}} {
		merged = merged.With(over.Get(path...), path...)
	}
	return merged
}
