//go:build linux

package review_test

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func onlyRun(u *testnet.User) string {
	return strings.Fields(u.Run("changes", "list").WantStatus(0).Stdout)[0]
}

func TestContinueAndApplyInParts(t *testing.T) {
	forEachMethod(t, func(t *testing.T, u *testnet.User, _ string) {
		shell(u, "mkdir src conf; echo 1 >src/a; echo 2 >gone; echo 3 >shared; echo hush >conf/key")
		u.WriteSettings(`{"filesystem": {"denyRead": ["conf/key"]}}`)
		onOverlay(u, "echo one >>src/a; rm gone; echo one >>shared; touch conf/new").WantStatus(0)
		id := onlyRun(u)
		shell(u, "echo host | tee shared >src/b")

		u.Run("run", "--continue", id[:6], "--", "sh", "-ec", "test ! -e gone; cat src/*; echo two >>src/a; cat conf/key || true").
			WantStatus(0).WantStdout("1\none\nhost\n").WantAbsent("hush").WantStderr("changes diff " + id)
		u.WithDir("src").Run("changes", "diff", id, "--", "a").WantStatus(0).WantStdout("+one\n+two\n").WantAbsent("gone")
		u.Run("changes", "apply", id, "--", u.Path("src")+"/").WantStatus(0).WantStdout("applied: 1 changed; left in the overlay: 1 new, 1 changed, 1 deleted")
		wantFile(t, u, "src/a", "1\none\ntwo\n")
		wantFile(t, u, "gone", "2\n")

		u.WriteFile("src/a", "mine\n")
		u.Run("start", "--name", "more", "--continue", id).WantStatus(0)
		u.Run("exec", "more", "--", "sh", "-ec", "cat src/a; touch third").WantStatus(0).WantStdout("mine\n")
		u.Run("run", "--continue", id, "--", "true").WantStatus(badUsage).WantStderr("still running")
		u.Run("run", "--dry-run", "--continue", id, "--", "true").WantStatus(badUsage).WantStderr("still running")
		u.Run("stop", "more").WantStatus(0)
		u.Run("changes", "list").WantStdout("deleted  gone\n", "new      third\n", "changed  shared [blocked: changed in the project").WantAbsent("src/a")
	})
}

func TestMistakenPathsAndRunsChangeNothing(t *testing.T) {
	t.Parallel()
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		shell(u, "mkdir conf ~/other; echo hush >conf/key; ln -s \"$PWD\" ~/link")
		onOverlay(u, "touch a b; rm -r conf; ln -s /etc conf").WantStatus(0)
		id, before := onlyRun(u), snapshot(t, u.Project)
		for complaint, args := range map[string][]string{
			"a path is missing":             {"changes", "apply", "--"},
			"is missing after --":           {"changes", "apply", "--", "a", ""},
			"no change at the project's ab": {"changes", "apply", "--", "a", "ab"},
			"is not in the run's project":   {"changes", "apply", "--", ".."},
			"discard takes no paths":        {"changes", "discard", "--", id[:1]},
			`is named "a.txt"`:              {"changes", "apply", "a.txt"},
			`is named "npm"`:                {"run", "--continue", "npm", "test"},
			"continue it from there":        {"run", "-C", u.Path("~/other"), "--continue", id, "true"},
			`is named "gone"`:               {"run", "--dry-run", "--continue", "gone", "true"},
			"belongs to the project":        {"run", "--dry-run", "-C", u.Path("~/other"), "--continue", id, "true"},
			"full-access":                   {"run", "--sandbox", "full-access", "--continue", id, "touch", "c"},
			`deleted or replaced "conf"`:    {"run", "--config", u.WriteFile("~/deny.json", `{"filesystem": {"denyRead": ["`+u.Path("conf/key")+`"]}}`), "--continue", id, "true"},
		} {
			u.Run(args...).WantStatus(badUsage).WantStderr(complaint)
		}
		u.Run("run", "--dry-run", "--continue", id[:6], "touch", "c").WantStatus(0).WantStdout("with those of run " + id)
		wantSame(t, "after the refusals", snapshot(t, u.Project), before)
		u.Run("changes", "apply", "--", u.Path("~/link/a")).WantStatus(0).WantStdout("applied: 1 new;")
		u.Run("changes", "discard", "--", id).WantStatus(0)
	})
}

func TestOnlyATerminalFoldsWhatGitIgnores(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	testneed.Program(t, "script", "bsdutils")
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		shell(u, "git init -q; echo deps/ >.gitignore; echo out/ >~/ignore; git config --global core.excludesFile '~/ignore'")
		onOverlay(u, "mkdir deps out; echo bulk | tee deps/a >out/b; echo edit >new; echo new >>.gitignore").WantStatus(0)
		u.Exec("script", "-qec", "egressbox changes diff", "/dev/null").WantStatus(0).
			WantStdout("+edit", "git ignores them: deps/ (2 new), out/ (2 new).").WantAbsent("bulk")
		u.Run("changes", "diff").WantStatus(0).WantStdout("+edit", "+++ b/deps/a", "+++ b/out/b")
	})
}
