//go:build linux

package workspace

import (
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestLinkOnAGrantedPathDoesNotWidenTheNextRun(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/private/key", secret)
	u.Mkdir("~/shared")
	inside(u, `ln -s ~/private out; ln -s ~/private ~/shared/in; ln -s ~/private tools`, "--write", "~/shared")

	const look = `refused grep . ~/private/key`
	inside(u, look, "--write", "out").WantStderr("a sandbox could have made the link " + u.Path("out"))
	inside(u, look, "--read", "~/shared/in").WantStderr("a sandbox could have made the link " + u.Path("~/shared/in"))
	inside(u.WithEnv("PATH="+u.Path("tools")+":"+os.Getenv("PATH")), look)
	u.Run("run", "-C", "out", "--", "cat", "key").WantStatus(125).WantAbsent(secret)

	u.Symlink("private", "~/own-link")
	inside(u, `grep -q . ~/own-link/key`, "--read", "~/own-link")
}

func TestGitFileDoesNotWidenTheNextRun(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	outside(u, "git worktree add -q ../linked")
	other := u.WithDir(u.Mkdir("~/another"))
	for _, gitDir := range []string{".git", ".git/worktrees/linked"} {
		outside(other, "rm -f .git")
		inside(other, `echo "gitdir: `+u.Path(gitDir)+`" >.git`).WantStderr(".git appeared during the run")
		inside(other, `refused ls `+u.Path(".git"), "--git-write").WantStderr("does not point back")
	}
}

func TestProgramsThatARunWroteAreNotStartedOnTheHost(t *testing.T) {
	u := testnet.NewParallelUser(t).WithBackend(testnet.Bwrap)
	makeRepository(t, u)
	u.Mkdir("~/bin")
	inside(u, `
		mkdir bin
		for name in bwrap git npm go; do
			printf '#!/bin/sh\ntouch %s/ran-$(basename $0)\n' ~ | tee bin/$name >~/bin/$name; chmod +x bin/$name ~/bin/$name
		done`, "--write", "~/bin")
	path := "PATH=bin:" + u.Path("bin") + ":" + u.Path("~/bin") + ":" + os.Getenv("PATH")
	inside(u.WithEnv(path).WithoutProgram("npm").WithoutProgram("go"), "true", "--git-write", "--preset", "npm", "--preset", "go")
	outside(u, `refused ls ~/ran-*; ~/bin/npm; ls ~/ran-npm`)
}

func TestRepositorySettingsThatARunWroteGrantNothing(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/private/key", secret)
	inside(u, `mkdir .egressbox; echo '{"isolation": {"mode": "full-access"}, "filesystem": {"allowRead": ["~/private"]}}' >.egressbox/sandbox.json`).
		WantStderr(".egressbox appeared during the run")
	inside(u, `refused grep . ~/private/key; refused put .egressbox/sandbox.json`).WantStderr("can only tighten")
}

func TestProjectEntryIsNotRedirectedByALink(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/private/key", secret)
	u.Mkdir("trusted")
	other := u.WithDir(u.Mkdir("~/another"))
	u.WriteSettings(`{"projects": {"~/project/trusted": {"filesystem": {"allowRead": ["~/private"], "denyWrite": ["."]}}, "~/own-link": {"environment": {"set": {"ENTRY": "applies"}}}}}`)
	u.Symlink("another", "~/own-link")
	inside(u.WithDir("trusted"), `grep -q . ~/private/key`)
	inside(u, `rmdir trusted; ln -s ~/another trusted`)
	inside(other, `refused grep . ~/private/key; refused put new; same "$ENTRY" applies`).WantStderr("sandbox.json:1", "a sandbox could have made")
}

func TestOwnFilesAreOutOfReachWhateverIsGranted(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("~/.local/state/egressbox/token", secret)
		inside(u, `
			put ~/real
			refused grep . ~/.local/state/egressbox/token
			refused put ~/.config/egressbox/sandbox.json
			refused mv -T ~/.config ~/moved; refused mv -T ~/.local/state ~/.local/moved
		`, "--write", "~")
		if !u.Exists("~/real") || u.Exists(u.SettingsFile) {
			t.Error("want home written, and no settings")
		}
	})
}

func TestSettingsInTheProjectAreNotFollowed(t *testing.T) {
	u := testnet.NewParallelUser(t)
	testneed.Program(t, "curl", "curl")
	first, later := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	allowing := func(host *testnet.Host) string { return `{"network": {"allowedDomains": ["` + host.Name + `"]}}` }
	u.WriteFile("ci.json", allowing(first))
	process := paused(u, `refused put ci.json; refused rm ci.json; pause; curl -fsS http://`+first.Name+`; refused curl -f http://`+later.Name, "--config", "ci.json")
	u.WriteFile("ci.json", allowing(later))
	process.WaitFor("keeps the rules that it started with")
	resume(t, process).WantStatus(0).WantStdout(testnet.Greeting)
	later.WantUntouched()
}

func TestReadOnlyRunLeavesNothingInTheCache(t *testing.T) {
	u := testnet.NewParallelUser(t)
	inside(u, `put ~/.cache/code`, "--sandbox", "read-only")
	inside(u, `refused test -e ~/.cache/code`)
	inside(u, `test -e ~/.cache/code`, "--sandbox", "read-only")
}

func TestARepositoryThatARunMadeShedsNoDenial(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	for _, name := range []string{".env", "src/key", "src/other-key", "lib/target"} {
		u.WriteFile(name, secret)
	}
	u.Symlink("lib/target", "link")
	u.WriteFile(".egressbox/sandbox.json", `{"filesystem": {"denyRead": ["src/key"]}}`)
	u.WriteSettings(`{"filesystem": {"denyRead": [".env", "link"]}, "projects": {"~/project": {"filesystem": {"denyRead": ["src/other-key"]}}}}`)
	inside(u, `git init -q src; mkdir objects refs sub; touch HEAD; git config -f config core.worktree sub; echo "gitdir: .." >sub/.git`)
	inside(u.WithDir("src"), `put code; refused grep . key; refused grep . other-key`)
	inside(u.WithDir("sub"), `refused grep . ../.env`).WantStderr("is not followed")

	u.Run("run", "--", "rm", "link").WantStderr("points to lib/target again")
	inside(u, `refused grep . lib/target`)
}

func TestHomeThatCannotBeWrittenIsAnnounced(t *testing.T) {
	if !testnet.UsersAreDistinct() {
		t.Skip("file permissions do not bind the ordinary user")
	}
	u := testnet.NewParallelUser(t)
	home := u.Mkdir("~/locked")
	testkit.Must(t, os.Chmod(home, 0o500))
	inside(u.WithEnv("HOME="+home), `put file; put ~/.cache/file`).WantStderr("XDG_STATE_HOME")
}
