package toolsettings

import (
	"path/filepath"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

func (f agentFolder) bringGemini() {
	f.show("GEMINI.md", "commands", "skills", "agents", "hooks")
	f.showShared(".agents/skills")
	f.copyEntries("policies", "auto-saved.toml")
	f.mirror("extensions/extension-enablement.json", "mcp-server-enablement.json", "keybindings.json")
	for _, extension := range entriesOf(filepath.Join(f.host, "extensions")) {
		for _, part := range entriesOf(filepath.Join(f.host, "extensions", extension.Name())) {
			if part.Name() != ".env" && part.Name() != ".git" {
				f.show(filepath.Join("extensions", extension.Name(), part.Name()))
			}
		}
	}
	f.plant("trustedFolders.json", f.forProject(f.settings("trustedFolders.json")))

	settings := f.switchOffSandbox(f.withGeminisSystemRules(f.settings("settings.json")), false, "tools", "sandbox")
	settings = f.switchOffSandbox(settings, true, "security", "toolSandboxing")
	f.switchOffGeminisSandbox(envlist.Get(f.Environ, geminiSandbox))
	if !f.bringDotenv(filepath.Join(f.host, ".env"), "") {
		f.bringDotenv(filepath.Join(filepath.Dir(f.host), ".env"), "GEMINI_", "GOOGLE_") // which serves other tools too
	}
	f.checkHooksInProject(".gemini/settings.json", false, "hooksConfig", "enabled")
	settings = settings.With(seed.JSON(false), "general", "enableAutoUpdate").With(seed.JSON(false), "general", "enableAutoUpdateNotification")
	settings = defaulting(settings, false, "privacy", "usageStatisticsEnabled")
	f.checkHooksAreOn(settings, false, "hooksConfig", "enabled")
	settings = settings.Adding(blocksHook("run_shell_command|web_fetch", "AfterTool", 10_000), "hooks", "AfterTool")
	f.plant("settings.json", settings.Adding(gateHook("run_shell_command", hookSeconds*1000), "hooks", "BeforeTool"))
}

const geminiSandbox = "GEMINI_SANDBOX"

func (f agentFolder) switchOffGeminisSandbox(chosen string) {
	if chosen != "" && chosen != "false" && chosen != "0" && f.Variables[geminiSandbox] == "" {
		f.switchOffSandbox(seed.Object{}.With(seed.JSON(chosen), geminiSandbox), false, geminiSandbox)
		f.Variables[geminiSandbox] = "false"
	}
}
