package toolsettings

import (
	"path/filepath"

	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

func (f agentFolder) bringClaude() {
	f.show("CLAUDE.md", "rules", "skills", "agents", "commands", "hooks", "output-styles", "plugins/cache", "plugins/marketplaces")
	f.showAbove("CLAUDE.md", "CLAUDE.local.md")
	f.checkManagedClaude()
	for _, name := range []string{".claude/settings.json", ".claude/settings.local.json"} {
		f.checkHooksInProject(name, true, "disableAllHooks")
	}
	f.mirror("keybindings.json", "plugins/installed_plugins.json", "plugins/known_marketplaces.json")

	settings := f.settings("settings.json")
	var news []string
	// These fetch a secret from the host, and Claude Code would not go on to another way of signing in.
	helpers := []string{"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper"}
	for _, helper := range settings.Only(helpers...) {
		news = append(news, "your "+helper.Name+" is not run inside; give its secret with credentials")
	}
	settings = f.switchOffSandbox(settings.Without(helpers...), true, "sandbox", "enabled")
	f.checkHooksAreOn(settings, true, "disableAllHooks")
	for _, event := range []string{"PostToolUse", "PostToolUseFailure"} {
		settings = settings.Adding(blocksHook("Bash|WebFetch", event, 10), "hooks", event)
	}
	f.plant("settings.json", settings.Adding(gateHook("Bash|Monitor", hookSeconds), "hooks", "PreToolUse"), news...)

	// The rest of this file is the account and the history of every project.
	state := f.settingsAt(filepath.Join(f.pathIn("CLAUDE_CONFIG_DIR", f.Home), ".claude.json"))
	brought := state.Only("mcpServers", "theme", "editorMode", "hasCompletedOnboarding")
	for _, project := range f.forProject(seed.As[seed.Object](state.Get("projects"))) {
		for _, member := range seed.As[seed.Object](project.Value).Only("mcpServers", "allowedTools", "disabledMcpServers", "disabledMcpjsonServers", "enabledMcpjsonServers", "hasTrustDialogAccepted") {
			if string(member.Value) != "false" { // which only says that nobody has answered yet
				brought = brought.With(member.Value, "projects", project.Name, member.Name)
			}
		}
	}
	f.plant(".claude.json", brought)

	// "Don't ask again" goes here, and the host's Claude Code would run the hooks in it.
	if local := filepath.Join(f.Project, ".claude", "settings.local.json"); f.Project != "" && f.HasMounts {
		if settings := f.settingsAt(local); settings != nil {
			f.Copies[local] = seed.Seed{Settings: f.switchOffSandbox(settings, true, "sandbox", "enabled")}
		}
	}
}
