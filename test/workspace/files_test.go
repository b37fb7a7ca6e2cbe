//go:build linux

package workspace

import (
	"errors"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestFileRules(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		for _, path := range []string{"~/.ssh/key", "~/data/private/key", "~/data/a.pem", ".env", "real/token", "deep/er/key"} {
			u.WriteFile(path, secret)
		}
		for _, path := range []string{"~/data/table", "~/notes/é ü", "deploy/script", "Makefile", ".egressbox/sandbox.json"} {
			u.WriteFile(path, "{}")
		}
		u.Mkdir("~/out")
		u.Mkdir("~/build")
		u.Symlink("real", "alias")
		u.WriteSettings(`{
			"isolation": {"protected": ["Makefile"]},
			"filesystem": {
				"allowRead": ["~/data", "~/data/private/key"], "allowWrite": ["~/out"],
				"denyRead": [".env", "alias/token", "deep/er/key", "~/data/private", "~/data/*.pem"], "denyWrite": ["deploy"]
			}
		}`)
		inside(u, `
			cat ~/data/table ~/notes/"é ü" deploy/script Makefile
			put new; put ~/out/new; put ~/build/new; put real/new; put /tmp/scratch
			for hidden in ~/.ssh/key ~/data/private/key ~/data/a.pem .env real/token alias/token deep/er/key ~/.config/egressbox/sandbox.json; do
				refused grep . "$hidden"
			done
			for fixed in ~/data/table ~/data/new ~/notes/new deploy/script deploy/new Makefile .env .egressbox/sandbox.json /usr/new /etc/new; do
				refused put "$fixed"
			done
			refused rm Makefile; refused mv deploy moved; refused mv -T deep moved; refused ln .env copy
		`, "--read", "../notes", "--write", "~/build").WantStderr("private/key", "is overruled by denyRead")
		for _, path := range []string{"new", "~/out/new", "~/build/new"} {
			wantEqual(t, path, u.ReadFile(path), "changed\n")
		}
		wantEqual(t, ".env", u.ReadFile(".env"), secret)
	})
}

func TestExplainPathAgreesWithTheSandbox(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteSettings("{\"filesystem\": {\n\"denyRead\": [\".env\"],\n\"denyWrite\": [\"fixed\"]}}")
	u.Symlink(".env", "alias")
	for _, c := range []struct {
		path, access, grounds, proof string
		status                       int
	}{
		{"code", "write access", "project", "put code", 0},
		{"fixed", "read access", "sandbox.json:3", "grep . fixed; refused put fixed", 0},
		{".env", "no access", "sandbox.json:2", "refused grep . .env", 1},
		{"alias", "no access", "denyRead", "refused grep . alias", 1},
		{"~/shown/file", "read access", "--read", "grep . ~/shown/file; refused put ~/shown/file", 0},
		{"~/other", "no access", "home folder", "refused grep . ~/other", 1},
	} {
		u.WriteFile(c.path, "text")
		u.Run("explain", "--read", "~/shown", "--path", c.path).WantStatus(c.status).WantStdout(c.access, c.grounds)
		inside(u, c.proof, "--read", "~/shown")
	}
	u.Run("explain", "--overlay", "--path", "code").WantStatus(0).WantStdout("writes go to the overlay")
	u.Run("explain", "--json", "--path", "fixed").WantStatus(0).WantStdout(`"decision":"allow"`, `"access":"read"`)
}

func TestGlobInAWritableFolderNeedsConsent(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("a/b/key.pem", secret)
	u.WriteSettings(`{"filesystem": {"denyRead": ["**/*.pem"]}}`)
	u.Run("run", "--", "touch", "ran").WantStatus(125).WantStderr("**/*.pem", "sandbox.json:1", "globsMatchExistingOnly")
	if u.Exists("ran") {
		t.Error("the command ran")
	}
	inside(u, `refused grep . a/b/key.pem`, "--sandbox", "read-only")
	u.WriteSettings(`{"filesystem": {"denyRead": ["**/*.pem"], "globsMatchExistingOnly": true}}`)
	inside(u, `refused grep . a/b/key.pem; put a/b/other`)
}

func TestRulesThatCannotHoldAreReported(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteSettings(`{"filesystem": {"allowRead": ["~/nowhere"], "denyWrite": ["later"]}}`)
	inside(u, `put later`).WantStderr("nowhere", "does not exist", u.Path("later")+" appeared during the run")
}

func TestBrokenLinksOnProtectedPathsDoNotStopTheLaunch(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.Symlink("nowhere", ".git")
		u.Symlink(".egressbox", ".egressbox")
		u.Symlink("/no/where", "dangling")
		u.Symlink("b", "a")
		u.Symlink("a", "b")
		u.WriteSettings(`{"isolation": {"protected": ["dangling", "a"]}, "filesystem": {"denyRead": ["a/below", "dangling"], "denyWrite": ["b"]}}`)
		inside(u, `put works`)
	})
}

func TestHomeIsThrownAwayAndTheCacheLasts(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("~/.cache/tool/entry", secret)
		u.WriteFile("~/.profile", secret)
		inside(u, `same "$(echo $(ls -A ~))" ".cache project"; same "$(ls -A ~/.cache)" ""; put ~/.profile; mkdir ~/.cache/tool; put ~/.cache/tool/entry`)
		inside(u, `refused test -e ~/.profile; same "$(cat ~/.cache/tool/entry)" changed`)
		inside(u.WithDir(u.Mkdir("~/another")), `same "$(ls -A ~/.cache)" ""`)
		wantEqual(t, "the host's files", u.ReadFile("~/.cache/tool/entry")+u.ReadFile("~/.profile"), secret+secret)
	})
}

func TestHomeIsNeverAProject(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/diary", secret)
	u.WriteSettings("{}")
	inside(u.WithDir(u.Home), `refused grep . diary`).WantStderr("is never a project")
	inside(u.WithDir(u.Home), `grep -q . diary; refused grep . .config/egressbox/sandbox.json`, "--read", ".")
}

func TestHostLooksTheSameBeforeDuringAndAfter(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		u.WriteFile("tracked", "two\n")
		u.WriteFile(".env", secret)
		u.Mkdir("~/.cache")
		u.Mkdir("~/.local/state")
		u.WriteSettings(`{"presets": ["claude", "cargo"], "isolation": {"protected": ["absent/file"]}, "filesystem": {"denyRead": [".env", "src/absent", "~/.aws"]}}`)
		state := func() string {
			return outside(u, "git --no-optional-locks status --porcelain --ignored").Stdout + listing(t, u)
		}
		before := state()

		process := paused(u, "put ~/.profile; put ~/.claude/state; pause", "--git-write")
		wantEqual(t, "during", state(), before)
		resume(t, process).WantStatus(0)
		wantEqual(t, "after", state(), before)

		process = paused(u, "git status; pause")
		testkit.Must(t, process.Kill())
		process.Wait().WantStatus(128 + int(syscall.SIGKILL))
		wantEqual(t, "after SIGKILL", state(), before)
	})
}

func TestLaunchDoesNotWalkTheProject(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		u.WriteFile(".env", secret)
		u.WriteFile("node_modules/package/index.js", "")
		// The kernel reports each listing of these folders as an access.
		watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		testkit.Must(t, err)
		defer unix.Close(watch)
		for _, folder := range []string{".", "src", "node_modules", "node_modules/package", ".git/objects"} {
			_, err := unix.InotifyAddWatch(watch, u.Path(folder), unix.IN_ACCESS)
			testkit.Must(t, err)
		}
		wasListed := func() bool {
			_, err := unix.Read(watch, make([]byte, 4096))
			return !errors.Is(err, unix.EAGAIN)
		}

		u.WriteSettings(`{"presets": ["claude"], "filesystem": {"denyRead": [".env"], "denyWrite": ["src/**"]}}`)
		inside(u, "true")
		if wasListed() {
			t.Error("the launch listed a folder of the project")
		}
		u.WriteSettings(`{"filesystem": {"denyRead": ["**/.env"], "globsMatchExistingOnly": true}}`)
		inside(u, "true")
		if !wasListed() {
			t.Error("the watch missed a glob's walk")
		}
	})
}
