//go:build linux

package workspace

import (
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const configWasRefused = "git could not change the repository's config"

// layouts make a work tree from the project's repository, and name the folder to work in.
var layouts = map[string]struct{ setUp, dir string }{
	"clone":     {"true", "."},
	"subfolder": {"true", "src"},
	"worktree":  {"git worktree add -q ../linked", "~/linked"},
	"submodule": {"git clone -q . ../library && git -c protocol.file.allow=always submodule -q add ../library inner", "inner"},
}

func TestGitInEveryLayout(t *testing.T) {
	t.Parallel()
	for name, layout := range layouts {
		for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
			t.Run(name+"/"+string(backend), func(t *testing.T) {
				u := testnet.NewParallelUser(t).WithBackend(backend)
				makeRepository(t, u)
				outside(u, layout.setUp)
				u = u.WithDir(layout.dir)
				const reading = `git status --short; git diff; git log --format=%s`
				outside(u, `put "$(git rev-parse --show-toplevel)/tracked"`)
				onHost := outside(u, reading).WantStdout("M ", "+changed", "first")
				got := inside(u, reading+`; refused git add -A; refused git branch other; refused put "$(git rev-parse --show-toplevel)/.git"`)
				wantEqual(t, "git's output", got.Stdout+got.Stderr, onHost.Stdout)

				got = inside(u, `
					put added; git add -A; git commit -qm second; git switch -qc topic; git branch other
					git config --list
					refused git config core.pager planted
					refused put "$(git rev-parse --git-path hooks)/pre-commit"
					refused put "$(git rev-parse --git-path config)"
					refused put "$(git rev-parse --show-toplevel)/.git"
				`, "--git-write").WantStderr(configWasRefused)
				wantEqual(t, "lines on standard error", strconv.Itoa(strings.Count(got.Stderr, "\n")), "1")
				wantEqual(t, "the host's git", outside(u, `git status --short; git branch --show-current; git log -1 --format='%s %an %ae' other`).Stdout,
					"topic\nsecond Test Üser user@example.com\n")
			})
		}
	}
}

func TestFailureInAReadOnlyRepositoryMentionsTheFlag(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.Run("run", "--", "false").WantFailure().WantAbsent("--git-write")
	makeRepository(t, u)
	if got := u.Run("run", "--", "git", "branch", "other").WantFailure(); strings.Count(got.Stderr, "--git-write") != 1 {
		t.Errorf("want one mention of the flag: %v", got)
	}
	u.Run("run", "--", "git", "status").WantStatus(0).WantAbsent("--git-write")
	// There the flag would not help.
	u.Run("run", "--sandbox", "read-only", "--", "git", "branch", "other").WantFailure().WantAbsent("--git-write")
}

func TestNewRepositoriesInSubfolders(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	inside(u, `
		git clone -q . copy; test -f copy/tracked
		git init -q fresh; cd fresh; put file; git add file; git -c user.name=N -c user.email=n@example.com commit -qm new
	`)
	outside(u, "git -C fresh log --format=%s").WantStdout("new")
}

func TestCommitsLeaveOutWhatTheUserIgnoresEverywhere(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteFile("~/ignored", "*.local\n")
	outside(u, `git config --global core.excludesFile '~/ignored'`)
	inside(u, `put keys.local; put new; git add -A; same "$(git diff --cached --name-only)" new`, "--git-write")
}

func TestSwitchingToARemoteBranch(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	outside(u, "git branch feature && git clone -q . ../clone")
	inside(u.WithDir("~/clone"), `git switch -q feature; git switch -qc mine origin/main; same "$(git branch --show-current)" mine`, "--git-write")
}

func TestUsersGitConfigIsShownOnRequest(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteFile("~/.gitconfig", "[include]\npath = dotfiles/aliases\n")
	u.WriteFile("~/dotfiles/aliases", "[alias]\nst = status\n")
	inside(u, `refused git st`)
	u.WriteSettings(`{"filesystem": {"allowGitConfig": true}}`)
	inside(u, `git st; refused put ~/.gitconfig`)
}

func TestNamingTheGitFolderOpensItsConfig(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	inside(u, `git remote add origin https://example.com/r`, "--write", ".git")
	outside(u, "git remote").WantStdout("origin")
}

func TestNewControlFilesAreSetAside(t *testing.T) {
	const plant = `mkdir .git/hooks; put .git/hooks/pre-commit; echo ../elsewhere >.git/commondir; ln -s ../mine .git/config.worktree; pause`
	for name, end := range map[string]func(*testing.T, *testnet.User, *testnet.Process) testnet.Result{
		"at exit": func(t *testing.T, _ *testnet.User, process *testnet.Process) testnet.Result {
			return resume(t, process)
		},
		"after SIGKILL": func(t *testing.T, u *testnet.User, process *testnet.Process) testnet.Result {
			testkit.Must(t, process.Kill())
			told := process.Wait().Stderr // of what it had time for
			result := inside(u, "true")
			result.Stderr += told
			return result
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := testnet.NewParallelUser(t)
			makeRepository(t, u)
			outside(u, "rm -r .git/hooks")
			result := end(t, u, paused(u, plant, "--git-write")).WantStatus(0)
			for _, path := range []string{".git/hooks/pre-commit", ".git/commondir", ".git/config.worktree"} {
				result.WantStderr(u.Path(path) + " was made during the run")
				if u.Exists(path) {
					t.Errorf("%s is still there", path)
				}
			}
			outside(u, "git log --format=%s").WantStdout("first")
		})
	}
}
