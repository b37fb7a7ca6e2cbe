//go:build unix

package sandbox_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/gatehook"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

func TestAgentsFindTheirSettingsAndTheGateUnderSeatbelt(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	at := func(name string) string { return filepath.Join(home, name) }
	const projectSettings = `{"model": "own", "env": {"API_TOKEN": "hunter2hunter2"}}`
	for name, content := range map[string]string{
		".claude/CLAUDE.md": "text", ".claude/skills/own/SKILL.md": "text", ".claude/history.jsonl": "private", ".claude/settings.json": `{"model": "own"}`,
		".gemini/GEMINI.md": "text", ".config/opencode/AGENTS.md": "text", ".copilot/copilot-instructions.md": "text",
		".codex/history.jsonl": "private", "dotfiles/AGENTS.md": "text", "dotfiles/skill/SKILL.md": "text", "dotfiles/other": "private",
		"app/.claude/settings.local.json": projectSettings,
	} {
		check(t, os.MkdirAll(filepath.Dir(at(name)), 0o700))
		check(t, os.WriteFile(at(name), []byte(content), 0o600))
	}
	check(t, os.Symlink("../dotfiles/AGENTS.md", at(".codex/AGENTS.md")))
	check(t, os.Symlink(at("dotfiles/skill"), at(".claude/skills/linked")))

	in := fileview.Input{
		Environ: []string{"PATH=/usr/bin:/bin", "HOME=" + home},
		Dirs:    dirs.Dirs{Home: home, Config: at(".config/egressbox"), State: at(".local/state/egressbox"), Cache: at(".cache/egressbox")},
	}
	in.Project, err = project.Find(at("app"), home)
	check(t, err)
	in.Settings, err = config.Load(config.Request{
		Dirs: in.Dirs, Project: at("app"), WorkDir: at("app"), Env: in.Environ, AdminFile: at("absent.json"), Flags: config.Flags{Preset: config.AgentNames()},
	})
	check(t, err)
	v, err := fileview.BuildForMacOS(in)
	check(t, err)
	t.Cleanup(func() { check(t, v.Discard()) })
	check(t, v.Prepare())
	if len(v.Notices) != 1 || !strings.HasSuffix(v.Notices[0], "Codex's own, which cannot start in it") {
		t.Errorf("notices:\n%s", strings.Join(v.Notices, "\n"))
	}
	if content, _ := os.ReadFile(at("app/.claude/settings.local.json")); string(content) != projectSettings {
		t.Errorf("the project's settings became %s", content)
	}

	m := newModel(t, v.Plan, sandbox.Options{})
	variable := func(name string) string { return envlist.Get(v.Plan.Env, name) }
	for _, name := range []string{
		"$CLAUDE_CONFIG_DIR/CLAUDE.md", "$CLAUDE_CONFIG_DIR/skills/own/SKILL.md", "$CLAUDE_CONFIG_DIR/skills/linked/SKILL.md", "$HOME/.claude/CLAUDE.md",
		"$CODEX_HOME/AGENTS.md", "$HOME/.gemini/GEMINI.md", "$HOME/.config/opencode/AGENTS.md", "$HOME/.copilot/copilot-instructions.md",
	} {
		path := os.Expand(name, variable)
		if content, err := os.ReadFile(path); string(content) != "text" || !m.can("read", path) || m.can("write", path) {
			t.Errorf("%s holds %q (%v); readable: %v, writable: %v", name, content, err, m.can("read", path), m.can("write", path))
		}
	}
	for _, link := range []string{".codex/AGENTS.md", ".claude/skills/linked"} {
		if !m.allows("file-read-metadata", request{"path": at(link)}) {
			t.Errorf("the link %s cannot be followed", link)
		}
	}
	for _, name := range []string{".claude/history.jsonl", ".claude/settings.json", ".codex/history.jsonl", "dotfiles/other"} {
		if m.can("read", at(name)) {
			t.Errorf("%s can be read", name)
		}
	}
	if settings := variable("CLAUDE_CONFIG_DIR") + "/settings.json"; !m.can("write", settings) {
		t.Errorf("%s cannot be written", settings)
	}
	socket := variable(gatehook.SocketVariable)
	if !m.can("run", variable(gatehook.ProgramVariable)) || !m.allows("network-outbound", request{"protocol": "unix-socket", "path": socket, "remote": socket}) {
		t.Errorf("the gate is out of reach: %s, %s", variable(gatehook.ProgramVariable), socket)
	}
}
