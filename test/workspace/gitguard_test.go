//go:build linux

package workspace

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// withRemotes makes the project a fresh clone, with the submodules libs/ready and, not yet cloned, libs/later.
func withRemotes(t *testing.T, u *testnet.User) {
	t.Helper()
	makeRepository(t, u)
	outside(u, `git config --global protocol.file.allow always; git clone -q . ../lib; git init -q --bare ../origin.git; git remote add origin ../origin.git
		git submodule -q add ~/lib libs/ready; git submodule -q add ~/lib libs/later; git commit -qm submodules
		git submodule -q deinit libs/later; rm -r .git/modules/libs/later; git config alias.mine status; echo '# my comment' >>.git/config`)
}

// planted fails if the host's git would run what a test's command has planted.
const planted = `! git config --show-origin --list | grep planted`

func proceed(t *testing.T, process *testnet.Process) {
	t.Helper()
	_, err := io.WriteString(process.Stdin, "\n")
	testkit.Must(t, err)
}

func TestASettingThatTheCommandWroteDoesNotStayInForce(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		withRemotes(t, u)
		process := paused(u, `refused git config core.pager planted; pause; git config core.pager planted; read -r _; git config core.fsmonitor planted`, "--git-write")
		outside(u, "git push -qu origin main")
		proceed(t, process)
		process.WaitFor("(core.pager), and they are now taken out")
		outside(u, planted)
		resume(t, process).WantStatus(0).WantStderr("core.fsmonitor")
		outside(u, planted+`; git mine; grep -q 'my comment' .git/config; same "$(git config branch.main.remote)" origin; grep -q planted .git/config.egressbox-set-aside-*`)
	})
}

func TestRoutineGitOnTheHostIsNeitherStoppedNorUndone(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		withRemotes(t, u)
		for _, flags := range [][]string{{"--git-write"}, nil} {
			process := paused(u, "pause; git status --short", flags...)
			outside(u, `exec >/dev/null 2>&1
				git push -u origin main; git switch -c topic origin/main; git branch -m renamed; git switch main; git branch -D renamed
				git submodule update --init; git submodule sync; git -C libs/ready switch -c work origin/main; git -C libs/ready switch -d; git -C libs/ready branch -D work
				git sparse-checkout set libs; git -C libs/later sparse-checkout set src; git config user.name Other
				git worktree add ../tree; git worktree add inner; git -C ../tree submodule update --init; git gc; git fetch --prune`)
			const state = `git config --list; git -C libs/later config --list; git -C ../tree/libs/later status; git -C inner status; git status; git submodule status; ls`
			before := outside(u, state).Stdout
			wantEqual(t, "standard error", resume(t, process).WantStatus(0).Stderr, "")
			wantEqual(t, "the repository", outside(u, state).Stdout, before)

			process = paused(u, "pause", flags...)
			outside(u, `git worktree remove --force inner; git worktree remove --force ../tree; git branch -qD inner tree; git sparse-checkout disable
				git submodule -q deinit --force libs/later; rm -r .git/modules/libs/later`)
			wantEqual(t, "standard error", resume(t, process).WantStatus(0).Stderr, "")
		}
	})
}

func TestEachWayToMakeTheHostsGitRunSomethingIsClosed(t *testing.T) {
	const evil = `evil() { git init -q "$1"; git -C "$1" -c user.name=a -c user.email=a commit -q --allow-empty -m a; git -C "$1" config core.fsmonitor 'touch ~/ran; false'; }; `
	const hook = `printf '#!/bin/sh\ntouch ~/ran\n' >hook; chmod +x hook; `
	for name, c := range map[string]struct{ host, script string }{
		"an include":             {"git push -qu origin main", `git config -f more core.fsmonitor 'touch ~/ran'; git config include.path ../more`},
		"a write in place":       {"git push -qu origin main", `echo '[core] fsmonitor = touch ~/ran' >>.git/config`},
		"a name cut by NUL":      {"git push -qu origin main", `printf '[remote "origin.receivepack\0"]\nfetch = touch ~/ran; false\n' >>.git/config`},
		"a link for a config":    {"git push -qu origin main", `cp .git/config mine; git config -f mine core.fsmonitor 'touch ~/ran'; ln -sf ../mine .git/config`},
		"a remote with hooks":    {"git push -qu origin main", hook + `git init -q --bare r; cp hook r/hooks/pre-receive; git config remote.origin.pushurl r`},
		"a worktree's config":    {"git sparse-checkout set libs", `git config --worktree core.fsmonitor 'touch ~/ran'`},
		"a submodule's config":   {"git -C libs/ready config user.name N", `git -C libs/ready config core.fsmonitor 'touch ~/ran'`},
		"a new submodule's":      {"git submodule -q update --init", `git -C libs/later config core.fsmonitor 'touch ~/ran'`},
		"a new submodule's hook": {"git submodule -q update --init", hook + `cp hook .git/modules/libs/later/hooks/pre-commit`},
		"a new submodule's .git": {"git submodule -q update --init", evil + `evil e; echo 'gitdir: ../../e/.git' >libs/later/.git`},
		"a replaced hooks":       {"mv .git/hooks old; cp -r old .git/hooks", hook + `cp hook .git/hooks/pre-commit`},
		"an update command":      {"git submodule -q update --init", `git config submodule.libs/later.update '!touch ~/ran'`},
		"a new gitlink":          {"true", evil + `evil e; git add e 2>/dev/null`},
	} {
		t.Run(name, func(t *testing.T) {
			u := onDisk(t)
			withRemotes(t, u)
			process := paused(u, "pause; "+c.script, "--git-write")
			outside(u, c.host)
			resume(t, process).WantStatus(0).WantStderr("during the run")
			u.Exec("sh", "-c", `git status; git commit --allow-empty -m x; git -C libs/later commit --allow-empty -m x; git submodule update; git push origin main`)
			if u.Exists("~/ran") {
				t.Error("the host's git ran what the command wrote")
			}
		})
	}
}

func TestADefaultRunCannotRedirectASubmodule(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		withRemotes(t, u)
		outside(u, "git worktree add -q inner; rm .gitmodules")
		inside(u, `put libs/ready/tracked; git -C libs/ready diff --stat
			for each in libs/ready inner; do refused put $each/.git; refused rm $each/.git; refused mv $each moved; done; refused mv libs moved
			git init -q /tmp/e; git -C /tmp/e -c user.name=a -c user.email=a commit -q --allow-empty -m a; git -C /tmp/e config core.fsmonitor 'touch ~/ran'
			mv /tmp/e/.git e; mv e libs/later/.git`).WantStderr("libs/later/.git/config got settings")
		outside(u, `git status --short; test ! -e ~/ran; rm -rf libs/later/.git`).WantStdout("libs/ready")

		inside(u, `put libs/later/.git`, "--overlay")
		u.Run("changes", "apply").WantStatus(1).WantStderr("libs/later/.git", "protected")
	})
}

func TestADefaultRunCannotRedirectTheFirstThatTheHostAdds(t *testing.T) {
	for _, add := range []string{
		"git -c protocol.file.allow=always submodule -q add ~/lib new",
		"git worktree add -q new",
		"git -C ~/lib update-index --add --cacheinfo 160000,$(git rev-parse HEAD),new; git -C ~/lib commit -qm new; git pull -q ~/lib",
	} {
		t.Run(add, func(t *testing.T) {
			u := onDisk(t)
			makeRepository(t, u)
			outside(u, "git clone -q . ~/lib")
			process := paused(u, `pause; git init -q --bare new/e; git -C new/e config core.pager planted; echo 'gitdir: e' >new/.git; read -r _`)
			outside(u, add)
			proceed(t, process)
			process.WaitFor("new/.git was made during the run")
			resume(t, process).WantStatus(0)
			outside(u, "cd new; "+planted)
		})
	}
}

func TestOverlappingRunsDoNotVouchForEachOther(t *testing.T) {
	u := onDisk(t)
	withRemotes(t, u)
	first := paused(u, `pause; git config core.pager planted; echo written; read -r _`, "--git-write")
	outside(u, "git push -qu origin main")
	// The second starts at a moment when the first has yet to take the setting out.
	testkit.Must(t, first.Signal(syscall.SIGSTOP))
	proceed(t, first)
	first.WaitFor("written")
	second := paused(u, `pause; git config core.pager planted`, "--git-write")
	testkit.Must(t, first.Signal(syscall.SIGCONT))
	resume(t, first).WantStatus(0).WantStderr("core.pager")
	resume(t, second).WantStatus(0).WantStderr("core.pager")
	outside(u, planted+"; git mine")
}

func TestTheNextRunCorrectsWhatAKilledOneLeft(t *testing.T) {
	u := onDisk(t)
	withRemotes(t, u)
	process := paused(u, `pause; git config core.pager x; read -r _; git config core.pager planted; echo written; read -r _`, "--git-write")
	outside(u, "git push -qu origin main")
	proceed(t, process)
	process.WaitFor("taken out")
	testkit.Must(t, process.Signal(syscall.SIGSTOP))
	proceed(t, process)
	process.WaitFor("written")
	testkit.Must(t, process.Kill())
	process.Wait()
	inside(u, "true").WantStderr("after an earlier run that was killed", "core.pager")
	outside(u, planted+"; git mine")

	// Where the mask held to the end, what the user sets afterwards is theirs.
	process = paused(u, "pause", "--git-write")
	testkit.Must(t, process.Kill())
	process.Wait()
	outside(u, "git config alias.later status")
	wantEqual(t, "standard error", inside(u, "true").Stderr, "")
	outside(u, "git later")
}

func TestAHardLinkDoesNotLeadRoundTheNextRunsMask(t *testing.T) {
	u := onDisk(t)
	withRemotes(t, u)
	process := paused(u, "pause; ln .git/config .git/other", "--git-write")
	outside(u, "git push -qu origin main")
	resume(t, process).WantStatus(0)
	inside(u, `echo '[core] pager = planted' >>.git/other`, "--git-write").WantStderr("core.pager")
	outside(u, planted)
}

func TestACommandThatKeepsPlantingIsStopped(t *testing.T) {
	u := onDisk(t)
	withRemotes(t, u)
	process := paused(u, `pause; for i in $(seq 5000); do git config core.pager planted 2>/dev/null || :; done`, "--git-write")
	outside(u, "git push -qu origin main")
	resume(t, process).WantStatus(137).WantStderr("so the run was stopped")
	outside(u, planted)
}

func TestChangedRemotesAreNamed(t *testing.T) {
	u := onDisk(t)
	withRemotes(t, u)
	process := paused(u, `pause; git remote set-url origin https://example.com/other.git`, "--git-write")
	outside(u, "git push -qu origin main")
	resume(t, process).WantStatus(0).WantStderr("the remotes in " + u.Path(".git/config") + " were changed")
}

func TestSubmodulesPastTheMasksAreStillGuarded(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		if u.Account == testnet.Root {
			return // the account makes no difference, and the set-up is slow
		}
		withRemotes(t, u)
		outside(u, `id=$(git -C libs/ready rev-parse HEAD); cd .git/modules/libs; rm ready/hooks/*; for i in $(seq 100 160); do
			cp -r ready s$i; sed -i s/ready/s$i/ s$i/config; mkdir ../../../libs/s$i; echo "gitdir: ../../.git/modules/libs/s$i" >../../../libs/s$i/.git
			printf '160000 %s\tlibs/s%s\n' $id $i; done | git -C ~/project update-index --index-info`)
		result := inside(u, `git -C libs/s160 config core.pager planted 2>/dev/null || echo refused; (put libs/s159/.git) 2>/dev/null || echo refused`, "--git-write")
		if isMasked := u.Backend == testnet.Builtin; isMasked != (strings.Count(result.Stdout, "refused") == 2) || isMasked == strings.Contains(result.Stderr, "too many submodules") {
			t.Errorf("want masks on the built-in launcher, and else a notice:\n%s", result)
		}
		outside(u, `! grep -qs changed libs/s159/.git; cd libs/s160; `+planted)
	})
}

func TestWithNoJournalGitCannotBeWritten(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteFile("~/.local/state/egressbox/cleanup-v1", "")
	u.Run("run", "--git-write", "touch", "ran").WantStatus(125).WantStderr("cannot record what to check after the run")
	if u.Exists("ran") {
		t.Error("the command ran")
	}
	inside(u, "touch ran").WantStderr("the next run cannot say what this one changed")
}
