package toolsettings

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

func (f agentFolder) bringCodex() {
	f.show("AGENTS.md", "AGENTS.override.md", "prompts", "agents", "hooks")
	// Codex unpacks its own skills beside the user's.
	for _, skill := range entriesOf(filepath.Join(f.host, "skills")) {
		if skill.Name() != ".system" {
			f.show(filepath.Join("skills", skill.Name()))
		}
	}
	for _, marketplace := range entriesOf(filepath.Join(f.host, "plugins", "cache")) {
		f.show(filepath.Join("plugins", "cache", marketplace.Name()))
	}
	f.showShared(".agents/skills")
	f.bringDotenv(filepath.Join(f.host, ".env"), "")
	f.checkHooksInProject(".codex/config.toml", false, "features", "hooks")
	f.copyEntries("rules", "default.rules")
	for _, entry := range entriesOf(f.host) {
		if profile := entry.Name(); strings.HasSuffix(profile, ".config.toml") {
			f.plant(profile, f.leaveSandboxingToUs(f.settings(profile)))
		}
	}

	var news []string
	settings := f.leaveSandboxingToUs(f.withCodexsSystemMode(f.settings("config.toml")))
	if !f.canNest() && settings.Get("sandbox_mode") == nil && settings.Get("default_permissions") == nil {
		settings = settings.With(seed.JSON(codexUnconfined), "sandbox_mode")
		news = append(news, "this sandbox takes the place of Codex's own, which cannot start in it"+f.nestingAdvice("; to have both, "))
	}
	if projects := settings.Get("projects"); projects != nil {
		settings = settings.With(seed.JSON(f.forProject(seed.As[seed.Object](projects))), "projects")
	}
	// No keyring is in reach.
	settings = settings.With(seed.JSON("file"), "cli_auth_credentials_store").With(seed.JSON(false), "check_for_update_on_startup")
	settings = defaulting(settings, false, "analytics", "enabled")
	if settings.Get("plugins") == nil { // or it fetches their catalogue from GitHub at every start
		settings = defaulting(settings, false, "features", "plugins")
	}
	f.checkHooksAreOn(settings, false, "features", "hooks")
	f.plant("config.toml", f.addCodexHooks(settings), news...)
}

const codexUnconfined = "danger-full-access"

// leaveSandboxingToUs changes a mode that this sandbox holds too. Under any other, commands fail.
func (f agentFolder) leaveSandboxingToUs(settings seed.Object) seed.Object {
	if f.canNest() {
		return settings
	}
	switch mode := seed.As[string](settings.Get("sandbox_mode")); {
	case mode == "workspace-write", mode == "read-only" && f.Settings.Isolation.Mode.Value == config.ReadOnly:
		f.notice("this sandbox takes the place of Codex's own (sandbox_mode = %q), which cannot start in it%s", mode, f.nestingAdvice("; to have both, "))
		return settings.With(seed.JSON(codexUnconfined), "sandbox_mode")
	case mode == "read-only":
		f.notice(`Codex's commands will fail, since its own sandbox (sandbox_mode = "read-only") cannot start in this one; add --sandbox read-only%s`, f.nestingAdvice(", or "))
	case settings.Get("default_permissions") != nil:
		f.notice("Codex's commands will fail, since its own sandbox (default_permissions) cannot start in this one; set isolation.allowNestedNamespaces")
	}
	return settings
}

// addCodexHooks also notes each as trusted, which Codex does by its file, its place there and a digest.
func (f agentFolder) addCodexHooks(settings seed.Object) seed.Object {
	inside, trusted := f.RealPath(f.inside), seed.Object{}
	for _, state := range seed.As[seed.Object](settings.Get("hooks", "state")) {
		if rest, isOwn := strings.CutPrefix(state.Name, f.host+"/"); isOwn {
			state.Name = inside + "/" + rest
		}
		trusted = append(trusted, state)
	}
	// Codex warns of hooks in both files.
	name, hooks := "hooks.json", f.settings("hooks.json")
	if len(seed.As[seed.Object](settings.Get("hooks")).Without("state")) > 0 {
		f.plant(name, hooks)
		name, hooks = "config.toml", settings
	}
	for _, ours := range []struct {
		event, key string
		group      json.RawMessage
	}{
		{"PreToolUse", "pre_tool_use", gateHook("Bash", hookSeconds)},
		{"PostToolUse", "post_tool_use", blocksHook("Bash", "PostToolUse", 10)},
	} {
		place := fmt.Sprintf("%s/%s:%s:%d:0", inside, name, ours.key, len(seed.As[[]json.RawMessage](hooks.Get("hooks", ours.event))))
		hooks = hooks.Adding(ours.group, "hooks", ours.event)
		trusted = trusted.With(seed.JSON(codexDigest(ours.key, ours.group)), place, "trusted_hash").With(seed.JSON(true), place, "enabled")
	}
	if name == "config.toml" {
		settings = hooks
	} else {
		f.plant(name, hooks)
	}
	return settings.With(seed.JSON(trusted), "hooks", "state")
}

func codexDigest(event string, group json.RawMessage) string {
	identity := seed.As[seed.Object](group)
	handler := seed.As[[]seed.Object](identity.Get("hooks"))[0].With(seed.JSON(false), "async")
	identity = identity.With(seed.JSON([]seed.Object{handler}), "hooks").With(seed.JSON(event), "event_name")
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(seed.Canonical(seed.JSON(identity)))))
}

// nestingAdvice is empty on macOS, where no sandbox starts in another.
func (b bringer) nestingAdvice(lead string) string {
	if !b.HasMounts {
		return ""
	}
	return lead + "set isolation.allowNestedNamespaces"
}
