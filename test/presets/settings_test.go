//go:build linux

package presets_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

const token = "ghp_0123456789abcdefghijABCDEFGHIJ"

func TestEachAgentGetsTheUsersSettingsWithoutSecrets(t *testing.T) {
	const inJSON = "\ufeff// mine\r\n" + `{"deny": ["a guard"], "mcpServers": {"s": {"command": "~/bin/server", "args": ["--api-key", "hunter2hunter2", "~/private.txt"], "env": {"A_TOKEN": "` + token + `"}}},}`
	const inTOML = "deny = ['a guard']\n[mcp_servers.s]\ncommand = '~/bin/server'\nargs = ['--api-key', 'hunter2hunter2', '~/private.txt']\nenv = {A_TOKEN = '" + token + "'}\n"
	forBoth(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("~/bin/server", "#!/bin/sh\necho serving\n")
		u.WriteFile("~/private.txt", "private")
		u.WriteFile("~/src/skill/SKILL.md", "a skill")
		for _, each := range []struct{ preset, folder, file, content, variable string }{
			{"claude", ".claude", "settings.json", inJSON, "CLAUDE_CONFIG_DIR"},
			{"codex", ".codex", "config.toml", inTOML, "CODEX_HOME"},
			{"gemini", ".gemini", "settings.json", inJSON, ""},
			{"opencode", ".config/opencode", "opencode.jsonc", inJSON, ""},
			{"copilot", ".copilot", "settings.json", inJSON, "COPILOT_HOME"},
		} {
			u, host := u, "~/"+each.folder
			if each.variable != "" && u.Account == testnet.Root {
				host = "~/moved-" + each.preset
				u = u.WithEnv(each.variable + "=" + u.Path(host))
			}
			u.WriteFile(host+"/"+each.file, each.content)
			u.WriteFile(host+"/history.jsonl", "private")
			u.Mkdir(host + "/skills")
			u.Symlink(u.Path("~/src/skill"), host+"/skills/mine")
			script := "cd ~/" + each.folder + "; cat " + each.file + " skills/mine/SKILL.md; ~/bin/server; echo {} >" + each.file + `
				test ! -e ~/private.txt -a ! -e history.jsonl; if touch skills/mine/x 2>/dev/null; then exit 1; fi; : >` + each.file
			inside(u, each.preset, script).WantStatus(0).WantStdout("a guard", "a skill", "serving").WantAbsent(token).WantAbsent("hunter2").WantStderr("A_TOKEN")
			inside(u, each.preset, script).WantStatus(0).WantStdout("a guard").WantAbsent("stay outside")
			if got := u.ReadFile(host + "/" + each.file); got != each.content {
				t.Errorf("%s: the host's file is now %s", each.preset, got)
			}
		}
	})
}

func TestWhatAnAgentAddsLastsAndTheUsersRulesComeBack(t *testing.T) {
	forBoth(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("~/.claude/settings.json", `{"permissions": {"deny": ["old rule"]}}`)
		u.WriteFile(".claude/settings.local.json", `{"permissions": {"allow": ["the host's"]}}`)
		inside(u, "claude", `echo '{"permissions": {"deny": ["old rule"], "allow": ["added"]}}' >~/.claude/settings.json
			echo '{"permissions": {"allow": ["never ask again"]}}' >.claude/settings.local.json`).WantStatus(0).WantAbsent("made or changed")

		u.WriteFile("~/.claude/settings.json", `{"permissions": {"deny": ["new rule"]}}`)
		const show = "cat ~/.claude/settings.json .claude/settings.local.json"
		inside(u, "claude", show).WantStdout("new rule", "added", "never ask again", "the host's", "gate-hook").WantAbsent("old rule")
		u.Exec("cat", ".claude/settings.local.json").WantAbsent("never ask again")

		u.WriteFile("~/target", "untouched")
		for _, sabotage := range []string{"ln -s ~/target", "mkfifo", "echo { >", "mkdir -m 0", "install -m 0 /etc/passwd"} {
			inside(u, "claude", "cd ~/.claude; rm settings.json; "+sabotage+" settings.json").WantStatus(0)
			inside(u, "claude", show).WantStatus(0).WantStdout("new rule")
		}
		u.Exec("cat", u.Path("~/target")).WantStdout("untouched")

		u.WriteSettings(`{"filesystem": {"denyWrite": [".claude/settings.local.json"]}}`)
		inside(u, "claude", ": >.claude/settings.local.json").WantFailure()
	})
}

func TestAGuardThatCannotBeKeptIsNamed(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	for _, each := range []struct{ preset, file, content, notice, kept string }{
		{"claude", "~/.claude/settings.json", `{"sandbox": {"enabled": true}}`, "own sandbox (sandbox.enabled)", `"enabled": false`},
		{"claude", "~/.claude/settings.json", `{"disableAllHooks": true}`, "do not pass the command gate", "disableAllHooks"},
		{"claude", "~/.claude/settings.json", `{"permissions": `, "do not apply inside", "gate-hook"},
		{"codex", "~/.codex/config.toml", `sandbox_mode = "workspace-write"`, "takes the place of Codex's own", "danger-full-access"},
		{"codex", "~/.codex/config.toml", `sandbox_mode = "read-only"`, "add --sandbox read-only", "'read-only'"},
	} {
		u.WriteFile(each.file, each.content)
		inside(u, each.preset, "cat "+each.file).WantStatus(0).WantStderr(each.notice).WantStdout(each.kept)
	}
	inside(u, "codex", "cat ~/.codex/config.toml", "--sandbox", "read-only").WantStdout("danger-full-access")
	inside(u, "codex", "true", "--write", u.Path("~/.codex")).WantStderr("do not pass the command gate")
	inside(u, "codex", "true", "--read", u.Path("~/.codex/config.toml")).WantStderr("the command gate")
}

func TestGuardsInAnAgentsOtherPlacesHoldOrAreNamed(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("~/.env", "GOOGLE_CLOUD_PROJECT=mine\nDATABASE=private\n")
	inside(u, "gemini", "cat ~/.gemini/.env").WantStdout("GOOGLE_CLOUD_PROJECT=mine").WantAbsent("private")
	const variables = "export GUARD='on'\nGEMINI_SANDBOX=docker\nAN_API_KEY=\"hunter2\nINNER=hunter2\"\nHTTPS_PROXY=http://proxy.test\n"
	for _, agent := range []string{"gemini", "codex"} {
		u.WriteFile("~/."+agent+"/.env", variables)
		inside(u, agent, "cat ~/."+agent+"/.env").WantStdout("GUARD='on'").WantStderr("(AN_API_KEY)", "(GEMINI_SANDBOX)").WantAbsent("hunter2").WantAbsent("proxy.test")
	}

	inside(u.WithEnv(`OPENCODE_CONFIG_CONTENT={"permission": {"bash": "ask"}, "apiKey": "`+token+`"}`), "opencode", "env").
		WantStdout(`{"permission":{"bash":"ask"}}`).WantStderr("apiKey").WantAbsent(token)

	u.WriteFile("~/CLAUDE.md", "never push")
	u.Symlink(u.Path("~/.env"), "~/CLAUDE.local.md")
	inside(u, "claude", "cat ~/CLAUDE.md; test ! -e ~/CLAUDE.local.md").WantStatus(0).WantStdout("never push").WantAbsent("command gate")
	u.WriteFile(".claude/settings.json", `{"disableAllHooks": true}`)
	inside(u, "claude", "true").WantStderr(u.Path(".claude/settings.json") + " switches the gate's hook off")
}

// This test is not parallel, since every user of the test network has the same /etc.
func TestAnAdministratorsRulesForAnAgentHoldOrAreNamed(t *testing.T) {
	u := testnet.NewUser(t, testnet.Ordinary)
	for name, content := range map[string]string{
		"gemini-cli/settings.json":               `{"mcp": {"allowed": ["approved"]}, "security": {"disableYoloMode": true}}`,
		"gemini-cli/policies/corp.toml":          "# no shell",
		"claude-code/managed-settings.d/10.json": `{"allowManagedHooksOnly": true}`,
		"codex/config.toml":                      `sandbox_mode = "read-only"`,
		"codex/requirements.toml":                `allowed_sandbox_modes = ["read-only"]`,
	} {
		folder, _, _ := strings.Cut(name, "/")
		t.Cleanup(func() { _ = os.RemoveAll("/etc/" + folder) })
		if err := errors.Join(os.MkdirAll(filepath.Dir("/etc/"+name), 0o755), os.WriteFile("/etc/"+name, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	u.WriteFile("~/.gemini/settings.json", `{"mcp": {"allowed": ["unapproved"]}, "security": {"disableYoloMode": false}, "ui": {"theme": "mine"}}`)
	inside(u, "gemini", "cat ~/.gemini/settings.json ~/.gemini/policies/*").
		WantStdout(`"approved"`, `"disableYoloMode": true`, "mine", "# no shell").WantAbsent("unapproved").WantStderr("gemini skips /etc/gemini-cli/settings.json")
	inside(u, "claude", "true").WantStderr("10.json switches the gate's hook off")
	inside(u, "codex", "cat ~/.codex/config.toml").WantStdout("read-only").WantAbsent("danger-full-access").WantStderr("requirements.toml asks for its own sandbox")
}

func TestAnAgentsHookMeetsTheGateAndHearsOfBlocks(t *testing.T) {
	forBoth(t, func(t *testing.T, u *testnet.User) {
		u.WriteSettings(`{"commands": {"rules": [{"prefix": ["git", "reset"], "decision": "deny"}]}}`)
		other := testnet.NewHost(t).Web()
		const judge = `judge() { printf '{"tool_input": {"command": "%s"}}' "$1" | "$EGRESSBOX_GATE" --egressbox-gate-hook >/dev/null && echo -n "0 " || echo -n "$? "; }; `
		u.WriteFile("agent.sh", judge+`judge 'git status'; judge 'git reset --hard'; judge 'rm -rf .'; judge '"'
			curl -s https://`+other.Name+` || for again in 1 2; do "$EGRESSBOX_GATE" --egressbox-gate-hook PostToolUse; echo "$again."; done
			rm "$EGRESSBOX_GATE_SOCKET"; judge 'git status'`)
		u.Run("run", "--preset", "claude", "--", "sh", "-e", "agent.sh").
			WantStatus(0).WantStdout("0 2 2 2 {", "egressbox allow "+other.Name, "1.\n2.\n2 ").WantStderr("a rule denies `git reset`", "needs an approver").WantAbsent("thrown away")
	})
}

func TestAnAgentIsToldWhatItMisses(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("gemini", "#!/bin/sh\n")
	u.Run("run", "--", "./gemini").WantStatus(0).WantStderr("add --preset gemini")
	u.Run("run", "--preset", "gemini", "--", "./gemini").WantStatus(0).WantAbsent("add --preset").WantStderr("egressbox login gemini")
	u.WithEnv("GEMINI_API_KEY=x").Run("run", "--preset", "gemini", "--", "./gemini").WantStatus(0).WantAbsent("egressbox:")
}

func TestCodexsCallAtStartIsRefusedOnceWithNoQuestion(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	raw := testnet.ClaimHost(t, "raw.githubusercontent.com").Web()
	u.WriteFile("codex", "#!/bin/sh\ncurl -fs https://raw.githubusercontent.com; echo first: $?; read line; curl -fs https://raw.githubusercontent.com\n")
	w := windowtest.Open(t, u)
	w.Enter("egressbox run --fail-on-block --preset codex -- ./codex")
	w.Await("first: [1-9]")
	raw.WantUntouched()
	w.Enter("")
	w.Answer("raw.githubusercontent.com:443", "y")
	w.Finish(0)
	u.Run("log", "--blocked").WantStdout("raw.githubusercontent.com")
}
