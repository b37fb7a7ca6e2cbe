package toolsettings

import "github.com/egressbox/egressbox/internal/toolsettings/seed"

func (f agentFolder) bringCopilot() {
	f.show("copilot-instructions.md", "instructions", "agents", "skills", "extensions", "installed-plugins")
	f.showShared(".agents/skills")
	f.copyEntries("hooks", "")
	f.mirror("mcp-config.json", "lsp-config.json")
	if locations := f.forProject(seed.As[seed.Object](f.settings("permissions-config.json").Get("locations"))); len(locations) > 0 {
		f.plant("permissions-config.json", seed.Object{}.With(seed.JSON(locations), "locations"))
	}
	// The rest of this file is the account.
	f.plant("config.json", f.settings("config.json").Only("trustedFolders", "installedPlugins"))

	settings := f.switchOffSandbox(f.settings("settings.json"), true, "sandbox", "enabled")
	f.checkHooksAreOn(settings, true, "disableAllHooks")
	// No keyring is in reach, and the token is a placeholder.
	f.plant("settings.json", settings.With(seed.JSON(true), "storeTokenPlaintext"))
	hooks := seed.Object{}.With(seed.JSON(1), "version").Adding(gateHook("Bash", hookSeconds), "hooks", "PreToolUse")
	f.plant("hooks/egressbox-gate.json", hooks.Adding(blocksHook("Bash", "postToolUse", 10), "hooks", "PostToolUse"))
}
