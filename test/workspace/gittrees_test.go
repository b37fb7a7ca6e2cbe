//go:build linux

package workspace

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAWorktreeInTheProjectServesEveryRun(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		outside(u, `git worktree add -q mine; git worktree add -q ../beside; git worktree add -q gone; rm -r gone`)
		const tree = ".claude/worktrees/task"
		inside(u, `git worktree add -q -B task `+tree+`; git -C `+tree+` commit -q --allow-empty -m one`, "--git-write")
		inside(u, `refused git -C `+tree+` commit --allow-empty -m no; refused put `+tree+`/.git`)
		got := inside(u, `for each in `+tree+` mine; do put $each/new; git -C $each add new; git -C $each commit -qm two; done
			refused put mine/.git; refused put .git/worktrees/mine/commondir; refused put .git/worktrees/beside/HEAD
			git worktree add -qf gone gone; git worktree lock `+tree+`; git worktree unlock `+tree, "--git-write")
		wantEqual(t, "standard error", got.Stderr, "")
		got = inside(u, `git worktree move `+tree+` moved; git worktree remove moved`, "--git-write")
		wantEqual(t, "standard error", got.Stderr, "")
		wantEqual(t, "the history", outside(u, `git log --format=%s task; git -C mine log --format=%s; ls .git/worktrees`).Stdout,
			"two\none\nfirst\ntwo\nfirst\nbeside\ngone\nmine\n")
	})
}

func TestAWorktreeWithNoMasksIsStillGuarded(t *testing.T) {
	const other = `git init -q other; git -C other config core.pager planted; `
	for name, script := range map[string]string{
		"its config":       `git config -f .git/worktrees/task/config.worktree core.pager planted`,
		"its commondir":    other + `echo ../../../other/.git >.git/worktrees/task/commondir`,
		"its .git":         other + `rm -r .git/worktrees/task; echo 'gitdir: ../other/.git' >task/.git`,
		"a link in a swap": other + `rm -r task; ln -s other task`,
	} {
		t.Run(name, func(t *testing.T) {
			u := onDisk(t)
			makeRepository(t, u)
			outside(u, "git config extensions.worktreeConfig true")
			inside(u, "git worktree add -q task", "--git-write")
			inside(u, script, "--git-write").WantStderr("during the run")
			outside(u, `! git -C task config --list | grep planted`)
		})
	}
}

func TestSubmodulesCanBeInitialisedAndUpdated(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		if (u.Account == testnet.Root) != (u.Backend == testnet.Bwrap) {
			return // each account and each back end once, since the set-up is slow
		}
		makeRepository(t, u)
		// Of the clone's submodules, "new" is not cloned and has one of its own, "behind" is at another commit, and "put-away" was deinitialised.
		outside(u, hook+`git config --global protocol.file.allow always; hook ~/template/hooks/pre-commit; git config --global init.templateDir ~/template
			mkdir ~/forge; git clone . ~/forge/leaf; git clone . ~/forge/lib; cd ~/forge/lib; git submodule add ~/forge/leaf leaf; git commit -m leaf
			git clone ~/project ~/forge/app; cd ~/forge/app; git remote remove origin; for each in new behind put-away; do git submodule add ../lib $each; done; git commit -m submodules
			git clone ~/forge/app ~/clone; cd ~/clone; git submodule update --init behind put-away; git submodule deinit put-away; git -C behind checkout HEAD~; cp .git/config ~/before`)
		u = u.WithDir("~/clone")
		flags := []string{"--git-write", "--read", u.Path("~/forge")}
		got := inside(u, `git submodule -q update --init --recursive new put-away; git submodule -q update --init; test -f new/leaf/tracked -a -f put-away/leaf/tracked
			same "$(git status --short)" ''; refused git submodule update --init --recursive # behind/leaf was unknown at launch
			refused git -C behind config core.pager planted; refused put behind/.git`, flags...)
		got.WantStderr(configWasRefused, "modules/behind/config").WantAbsent("during the run")
		wantEqual(t, "standard error of the next run", inside(u, `git submodule -q update --init --recursive; test -f behind/leaf/tracked; cd new; `+commitIsGuarded, flags...).Stderr, "")
		outside(u, `cmp .git/config ~/before; same "$(git status --short)" ' M new'; git submodule -q update --init; same "$(git status --short)" ''`)
	})
}

func TestACheckoutThatRecursesEntersNoSubmoduleThatIsNotCloned(t *testing.T) {
	u := testnet.NewParallelUser(t)
	withRemotes(t, u)
	outside(u, "git config --global submodule.recurse true")
	inside(u, "git reset -q --hard; git status --short", "--git-write").WantStderr("submodule.recurse is off inside")
	outside(u, "git config submodule.recurse true")
	inside(u, "git switch -qc topic; test ! -e libs/later/.git", "--git-write").WantStderr(`"libs/later" cannot be initialised inside`)
}

func TestAWorktreeWithSubmodulesCanBeRemoved(t *testing.T) {
	u := testnet.NewParallelUser(t)
	withRemotes(t, u)
	inside(u, `git worktree add -q task; git -C task submodule -q update --init`, "--git-write", "--read", u.Path("~/lib"))
	inside(u, `git -C task/libs/later config core.pager planted`, "--git-write").WantStderr("core.pager")
	inside(u, `git worktree remove --force task; test ! -e task`, "--git-write")
}

func TestARunsWorktreeCannotClaimASubmodulesPlace(t *testing.T) {
	u := testnet.NewParallelUser(t)
	withRemotes(t, u)
	inside(u, `git worktree add -q task; echo "$PWD/libs/ready/.git" >.git/worktrees/task/gitdir`, "--git-write")
	inside(u, `refused put libs/ready/.git`, "--git-write")
}
