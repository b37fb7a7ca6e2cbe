//go:build linux

package workspace

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// named returns the files in the notice at the end of a run.
func named(result testnet.Result) string {
	for line := range strings.Lines(result.Stderr) {
		if strings.Contains(line, "were made or changed during the run") {
			return strings.TrimSpace(line[strings.Index(line, "sandbox: ")+len("sandbox: "):])
		}
	}
	return ""
}

func TestFilesThatToolsRunUnaskedAreNamed(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		for _, name := range []string{".vscode/tasks.json", ".vscode/settings.json", ".idea/workspace.xml", "scripts/env", ".npmrc", "hooks/pre-commit"} {
			u.WriteFile(name, "harmless\n")
		}
		u.Symlink("scripts/env", ".envrc")
		makeRepository(t, u)
		outside(u, "git config core.hooksPath hooks")

		wantEqual(t, "standard error", inside(u, `put src/code; cp .npmrc copy; mv copy .npmrc; rm .vscode/settings.json`).Stderr, "")
		wantEqual(t, "the files", named(inside(u, `
			touch -r .vscode/tasks.json /tmp/time; echo malicious | cut -c-8 >.vscode/tasks.json; touch -r /tmp/time .vscode/tasks.json
			mkdir -p .claude/commands/a .idea/runConfigurations; put .claude/commands/a/b.md; put "$(printf '.idea/runConfigurations/\033[2J')"
			put .mcp.json; put scripts/env; chmod +x hooks/pre-commit`, "-q")),
			`.claude/commands/a/b.md .envrc ".idea/runConfigurations/\x1b[2J" .mcp.json .vscode/tasks.json hooks/pre-commit`)
		wantEqual(t, "the working folder's", named(inside(u.WithDir("src"), `put .envrc; mkfifo .mcp.json; ln -s / .zed`)), "src/.envrc src/.mcp.json src/.zed")
		inside(u, `mkdir .husky; cd .husky; seq 2100 | xargs touch`).WantStderr("and 1800 more")
		inside(u, `true`).WantStderr(".husky/ (over 2000 files, too many to tell)")
	})
}

func TestSuchFilesAreNamedAboveTheWorkingFolder(t *testing.T) {
	u := onDisk(t)
	u.WriteFile("packages/web/src/code", "")
	makeRepository(t, u)
	wantEqual(t, "the files", named(inside(u.WithDir("packages/web/src"), `put ../.envrc; put ../../.npmrc`)), "packages/.npmrc packages/web/.envrc")
}

func TestHooksThatLieInTheProjectAreNamed(t *testing.T) {
	u := onDisk(t)
	withRemotes(t, u)
	outside(u, `mkdir libs/ready/checks; touch check libs/ready/checks/pre-push; ln -s ../../check .git/hooks/pre-commit; git -C libs/ready config core.hooksPath checks`)
	for _, flags := range [][]string{nil, {"--git-write"}} {
		wantEqual(t, "with no change", named(inside(u, `put tracked`, flags...)), "")
		wantEqual(t, "the files", named(inside(u, `echo more | tee -a check libs/ready/checks/pre-push`, flags...)), ".git/hooks/pre-commit libs/ready/checks/pre-push")
	}
	outside(u, `rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks`)
	wantEqual(t, "a linked folder's", named(inside(u, `put hooks/pre-push`)), ".git/hooks/pre-push")
}

func TestSuchAFileIsNamedAtOnceAndAfterAKill(t *testing.T) {
	u := onDisk(t)
	process := paused(u, "put .envrc; pause")
	process.WaitFor("have just been made or changed")
	testkit.Must(t, process.Kill())
	process.Wait()
	wantEqual(t, "the files", named(inside(u, "true").WantStderr("after an earlier run that was killed")), ".envrc")
	wantEqual(t, "standard error", inside(u, "true").Stderr, "")
}

func TestAnAgentCanSwitchBranchesButWritesNothingUnseen(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile(".mcp.json", "main\n")
		makeRepository(t, u)
		outside(u, `git switch -qc other; echo other >.mcp.json; mkdir -p .claude/commands; put .claude/commands/new.md; git add -A; git commit -qm other; git switch -q main`)
		u.WriteFile(".claude/settings.local.json", "{}")
		outside(u, "echo settings.local.json >.git/info/exclude")
		agent := []string{"--preset", "claude", "--git-write"}
		const clean = `same "$(git status --short)" ""; `

		wantEqual(t, "there and back", named(inside(u, `git checkout -q other; same "$(cat .mcp.json)" other; `+clean+`git checkout -q main; `+clean, agent...)), "")
		wantEqual(t, "there", named(inside(u, `git checkout -q other`, agent...)), ".claude/commands/new.md .mcp.json")
		process := paused(u, `pause; same "$(cat .mcp.json)" main`, agent...)
		outside(u, clean+"git checkout -q main")
		resume(t, process).WantStatus(0)

		wantEqual(t, "the agent's own", named(inside(u, `put .claude/settings.local.json; put .mcp.json; put .claude/settings.json; git add -A; git commit -qm mine`, agent...)),
			".claude/settings.json .mcp.json")
		wantEqual(t, "the host's local settings", u.ReadFile(".claude/settings.local.json"), "{}")
		inside(u, "refused put .mcp.json", "--preset", "claude")
		u.WriteSettings(`{"filesystem": {"denyWrite": [".mcp.json"]}}`)
		inside(u, "refused put .mcp.json", agent...)
	})
}
