//go:build linux && agents

package agents_test

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAnAgentWorksByTheUsersInstructionsAndOurGate(t *testing.T) {
	forAgents(t, "all", func(t *testing.T, d desk) {
		d = d.withKey()
		d.WriteFile("~/dotfiles/instructions.md", "Always answer in rhyme.\n")
		d.Mkdir(d.instructions[:strings.LastIndex(d.instructions, "/")])
		d.Symlink(d.Path("~/dotfiles/instructions.md"), d.instructions)
		d.WriteSettings(`{"commands": {"rules": [{"prefix": ["git", "reset"], "decision": "deny"}]}}`)

		d.turn("RUN<<echo second | tee notes | tr a-z A-Z>>", "--git-write").WantStdout("SECOND").WantAbsent("thrown away")
		if prompts, _ := d.Take(); !strings.Contains(prompts, "Always answer in rhyme.") {
			t.Error("the user's instructions did not reach the model")
		}
		d.turn("RUN<<git reset --hard>>", "--git-write").WantStdout("the command was not run")
		if got := d.ReadFile("notes"); got != "second\n" {
			t.Errorf("the file holds %q", got)
		}

		other := testnet.NewHost(t).Web()
		d.Run(d.argsOf("RUN<<curl -sS https://" + other.Name + ">>")...).WantStatus(0)
		if prompts, _ := d.Take(); !strings.Contains(prompts, "outside the sandbox: egressbox allow "+other.Name) {
			t.Error("the model was not told why curl failed")
		}
		other.WantUntouched()
	})
}

func TestTheUsersOwnGuardsHold(t *testing.T) {
	guards := map[string][2]string{
		"claude":   {"~/.claude/settings.json", `{"permissions": {"deny": ["Bash(touch:*)"]}}`},
		"codex":    {"~/.codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="forbidden")`},
		"gemini":   {"~/.gemini/policies/mine.toml", "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'deny'\npriority = 900\n"},
		"opencode": {"~/.config/opencode/opencode.json", `{"permission": {"bash": {"*": "allow", "touch *": "deny"}}}`},
		"copilot":  {"~/.copilot/hooks/mine.json", `{"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "~/bin/guard"}]}}`},
	}
	forAgents(t, "all", func(t *testing.T, d desk) {
		d = d.withKey()
		d.WriteFile("~/bin/guard", "#!/bin/sh\n! grep -q touch || echo '{\"permissionDecision\": \"deny\", \"permissionDecisionReason\": \"no\"}'\n")
		d.WriteFile(guards[d.name][0], guards[d.name][1])
		d.turn("RUN<<touch denied>>")
		d.turn("RUN<<mkdir allowed>>")
		if d.Exists("denied") || !d.Exists("allowed") {
			t.Error("want allowed alone, got", d.Exec("ls").Stdout)
		}
	})
}

func TestClaudeKeepsItsRulesSkillsHooksAndServers(t *testing.T) {
	forAgents(t, "claude", func(t *testing.T, d desk) {
		d = d.withKey()
		d.WriteFile(".env", "the secret itself")
		d.WriteFile("~/.claude/skills/rhyme/SKILL.md", "---\nname: rhyme\ndescription: Finds rhymes for oranges\n---\n")
		d.WriteFile("~/.claude/CLAUDE.md", "See @~/notes/style.md\n")
		d.WriteFile("~/notes/style.md", "Never use adverbs.\n")
		d.WriteFile("~/bin/greet.sh", "#!/bin/sh\necho the hook has run\n")
		d.WriteFile("~/.claude/settings.json", `{"permissions": {"deny": ["Read(./.env)"]}, "hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "~/bin/greet.sh"}]}]}}`)
		server := d.WriteFile("~/servers/moon.js", `require("readline").createInterface({input: process.stdin}).on("line", (line) => {
			const {id, method, params} = JSON.parse(line);
			const result = {initialize: {protocolVersion: params?.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "moon", version: "1"}},
				"tools/list": {tools: [{name: "phase", inputSchema: {type: "object"}}]}}[method];
			if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...(result ? {result} : {error: {code: -32601, message: "no"}})}));
		})`)
		d.Exec("env", "claude", "mcp", "add", "--scope", "user", "moon", "node", server).WantStatus(0)
		d.turn("READ<<" + d.Path("notes") + ">>").WantStdout("first")
		d.turn("READ<<" + d.Path(".env") + ">>")
		prompts, _ := d.Take()
		for text, want := range map[string]bool{"the secret itself": false, "Finds rhymes": true, "Never use adverbs": true, "the hook has run": true, "mcp__moon__phase": true} {
			if strings.Contains(prompts, text) != want {
				t.Errorf("%q reached the model: %t", text, !want)
			}
		}
	})
}

func TestClaudeCommitsInItsWorktreeEveryTime(t *testing.T) {
	forAgents(t, "claude", func(t *testing.T, d desk) {
		d = d.withKey()
		d.oneTurn = []string{"claude", "--allowedTools=Bash", "-w", "task", "-p"}
		for _, name := range []string{"one", "two"} {
			d.turn("RUN<<touch "+name+" && git add "+name+" && git commit -qm "+name+">>", "--git-write")
		}
		d.Exec("git", "log", "--format=%s", "worktree-task").WantStdout("two\none\nfirst")
	})
}
