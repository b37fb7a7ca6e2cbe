//go:build linux

package fileview

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func newRepositories(t *testing.T) *host {
	h := newHost(t, "code/lib/", "code/app/src/f", ".gitconfig = [include]\npath = .me\n[alias]\nmine = status", ".me = [user]\nname = Tëst \\\"A\\\" User\nemail = user@example.com")
	for _, dir := range []string{"code/lib", "code/app"} {
		h.git(dir, "init", "-q")
		h.git(dir, "commit", "--allow-empty", "-m", "first")
	}
	h.git("code/app", "submodule", "add", "../lib", "libs/lib")
	h.git("code/app", "worktree", "add", "../tree")
	return h
}

func TestGitInEveryLayout(t *testing.T) {
	h := newRepositories(t)
	for _, h.dir = range []string{"code/app", "code/app/src", "code/tree", "code/app/libs/lib"} {
		h.fs.AllowGitWrite = false
		v := h.build()
		if !v.GitReadOnly {
			t.Errorf("%s: git is not said to be read-only", h.dir)
		}
		h.run(v, `git status; git diff; git log; echo x >new; no 'git add new'; no 'git branch b'; no 'cat ~/.gitconfig'; git init -q fresh; rm -rf fresh`)
		h.fs.AllowGitWrite = true
		_, notices := h.run(h.build(), `git add new; git commit -m second; git branch "b$(basename "$PWD")"
			common=$(git rev-parse --git-common-dir); git mine
			no 'git config core.pager x'; no 'touch "$common/hooks/pre-commit"'; no 'mv "$common/hooks" "$common/h"'
			cd "$(git rev-parse --show-toplevel)"; no 'mv .git g'`)
		if h.mentions(notices, "could not change the repository's config"); len(notices) != 1 {
			t.Errorf("got %q", notices)
		}
		h.mentions([]string{h.git(h.dir, "log", "-1", "--format=%an %s")}, `Tëst "A" User second`)
	}
	h.dir, h.fs.AllowGitConfig, h.fs.AllowWrite = "code/app", true, h.paths("code/app/.git")
	h.run(h.build(), `git mine; git config user.email; git config a.b c; touch .git/hooks/x; no 'echo >>~/.gitconfig'`)
}

func TestWorkTreesInsideABareRepository(t *testing.T) {
	h := newRepositories(t)
	h.git("code", "clone", "--bare", "lib", "bare.git")
	for _, tree := range []string{"one", "topic/two"} {
		h.git("code/bare.git", "worktree", "add", tree)
	}
	h.make("code/bare.git/topic/two/.env")
	h.dir = "code/bare.git/one"
	const closed = `; no 'echo >>../config'; no 'touch ../hooks/x'; no 'echo >>.git'`
	h.run(h.build(), `touch f; git status; no 'git add f'; no 'cat ../topic/two/.env'`+closed)
	h.fs.AllowWrite = h.paths("code")
	h.run(h.build(), `touch g; no 'git add g'; cat ../topic/two/.env`+closed)
	h.fs.AllowWrite, h.fs.AllowGitWrite = nil, true
	h.run(h.build(), `git add f; git commit -m second; no 'cat ../topic/two/.git'`+closed)
}

func TestAConfigThatARunCouldWriteIsKnown(t *testing.T) {
	h := newRepositories(t)
	h.make("code/plain/")
	wasWritable := func(want bool, dirs ...string) {
		t.Helper()
		h.fs.AllowWrite = nil
		for _, h.dir = range dirs {
			if h.build().GitConfigWasWritable() != want {
				t.Errorf("%s: want %v", h.dir, want)
			}
		}
	}
	layouts := []string{"code/app", "code/tree", "code/app/libs/lib"}
	h.fs.AllowGitWrite = true
	for _, h.dir = range layouts {
		h.must(h.build().Prepare())
	}
	wasWritable(false, append(layouts, "code/lib")...)

	h.dir, h.fs.AllowWrite = "code/app", h.paths("code/app/.git", "code/lib")
	h.run(h.build(), `git init -q nested`)
	h.dir, h.fs.AllowWrite = "code/plain", nil
	h.run(h.build(), `git init -q`)
	wasWritable(true, append(layouts, "code/lib", "code/app/nested", "code/plain")...)
}

func TestPlantedControlFilesAreSetAside(t *testing.T) {
	h := newRepositories(t)
	h.must(os.RemoveAll(h.path("code/app/.git/hooks")))
	h.make("outside/config", "outside/HEAD", "outside/objects/")
	h.fs.AllowGitWrite = true
	_, notices := h.run(h.build(), `git worktree add -q inner; git branch config; cd .git
		no 'touch modules/libs/lib/hooks/x'; no 'touch worktrees/tree/config.worktree'
		mkdir -p hooks modules/new/objects worktrees/bad; ln -s ~/outside modules/link
		touch modules/libs/HEAD modules/libs/lib/commondir modules/new/HEAD worktrees/bad/HEAD
		echo x >hooks/x; ln -s ../c config.worktree; mkfifo modules/new/config
		echo ../x | tee commondir >worktrees/bad/commondir; chmod 0 modules/new`)
	planted := []string{"hooks/x", "config.worktree", "commondir", "modules/libs/lib/commondir", "modules/new/config", "modules/link", "worktrees/bad/commondir"}
	for _, name := range planted {
		h.mentions(notices, h.path("code/app/.git/"+name)+" was made")
		if _, err := os.Lstat(h.path("code/app/.git/" + name)); err == nil {
			t.Errorf("%s is still there", name)
		}
	}
	if len(notices) != len(planted) {
		t.Errorf("got %q", notices)
	}
	h.git("code/app/inner", "log", "config")
	_, err := os.Stat(h.path("outside/config"))
	h.must(err)
}

func TestTheNextRunFinishesForAKilledOne(t *testing.T) {
	h := newHost(t, "code/app/.git/HEAD", "code/app/.git/objects/", "code/app/.git/refs/")
	h.fs.AllowGitWrite = true
	guard, err := h.build().Guard(func(string) {}, func(error) {})
	h.must(err)
	close(guard.quit)
	guard.workers.Wait()
	h.make("code/app/.git/commondir")
	h.mentions(Recover(h.in.Dirs), "")
	h.must(guard.journal.lock.Close()) // as the kernel does at a kill
	h.mentions(Recover(h.in.Dirs), "commondir was made")
	h.make("code/app/.git/commondir")
	h.mentions(Recover(h.in.Dirs), "")
}

func TestWhatMountsCannotHoldIsReported(t *testing.T) {
	h := newHost(t, "code/app/real.json", "code/app/my.json -> real.json", "code/app/key", "code/app/alias -> key")
	h.in.Settings.Files.User, h.fs.DenyWrite = h.path("code/app/my.json"), h.paths("code/app/alias", "code/app/later", "code/app/never")
	_, notices := h.run(h.build(), `rm my.json alias; echo bad >my.json; mkdir .egressbox; touch later`)
	for _, want := range []string{"later appeared", ".egressbox appeared", "points to key again", "points to real.json again"} {
		h.mentions(notices, want)
	}
	if target, _ := os.Readlink(h.path("code/app/my.json")); target != "real.json" || len(slices.DeleteFunc(notices, isLiveNotice)) != 5 {
		t.Errorf("the link leads to %q, with %q", target, notices)
	}
}

// isLiveNotice spots the line that would have stopped the run, had it lasted until the next check.
func isLiveNotice(line string) bool {
	return strings.HasSuffix(line, "which leads to a protected file, was changed")
}
