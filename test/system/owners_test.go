//go:build linux

package system

import (
	"os"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const noEffect = "had no effect"

func needOtherUsers(t *testing.T) {
	t.Helper()
	if !testnet.UsersAreDistinct() {
		t.Skip("only root has other users to test with")
	}
}

// asMember runs a command as the ordinary user, with the further group 50.
func asMember(t *testing.T, root *testnet.User, args ...string) testnet.Result {
	t.Helper()
	root.Exec("chown", "1000:1000", root.Home).WantStatus(0)
	return root.Exec("setpriv", append([]string{"--reuid=1000", "--regid=1000", "--groups=50"}, args...)...)
}

func TestRootCanUnpackAndCopyOtherUsersFiles(t *testing.T) {
	needOtherUsers(t)
	testneed.Program(t, "rsync", "rsync")
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		u := testnet.NewUserOnDisk(t, testnet.Root).WithBackend(backend)
		u.Exec("sh", "-ec", `mkdir theirs; echo text >theirs/file; ln -s file theirs/link; chown -hR 1001:1001 theirs; tar cf theirs.tar theirs`).WantStatus(0)
		got := inside(u, `mkdir out; cd out; tar xf ../theirs.tar; cp -a ../theirs copied; rsync -a ../theirs/ synced
			install -o 1001 -g 1001 theirs/file installed; chown -R 7:7 .; cat */link installed`).
			WantStatus(0).WantStdout(strings.Repeat("text\n", 4))
		if strings.Count(got.Stderr, noEffect) != 1 {
			t.Errorf("want one warning\n%s", got)
		}
		u.Exec("sh", "-ec", `test -z "$(find out ! -user 0 -o ! -group 0)"`).WantStatus(0)

		inside(u, `install -o 0 -g 0 -m 4755 theirs/file own; test -u own`).WantStatus(0).WantAbsent(noEffect)
		inside(u, `install -o 1001 -m 4755 theirs/file other || test ! -u other`).WantStatus(0).WantStderr("set-user-ID")

		id := start(t, u)
		u.Run("exec", "-q", id, "chown", "1001", "own").WantStatus(0).WantStderr(noEffect)
		u.Run("exec", id, "true").WantAbsent(noEffect)
	}
}

func TestAUsersOtherGroupsCount(t *testing.T) {
	needOtherUsers(t)
	testneed.Program(t, "rsync", "rsync")
	u := testnet.NewUserOnDisk(t, testnet.Root)
	u.Exec("sh", "-ec", `mkdir team; echo text >team/file; chown -R 1001:50 .; chmod -R g+w,o= .`).WantStatus(0)
	asMember(t, u, "egressbox", "run", "-c", `set -e; echo more >>team/file; cp -a team copied; rsync -a team/ synced; cat synced/file`).
		WantStatus(0).WantStdout("text\nmore\n").WantStderr(noEffect).WantAbsent("belongs to")
	asMember(t, u, "egressbox", "run", "-c", `chown 1001 synced/file`).WantFailure().WantAbsent(noEffect)
	asMember(t, u, "egressbox", "run", "-c", `chgrp 50 synced/file`).WantFailure().WantStderr("chgrp on the host")
	asMember(t, u, "chgrp", "50", "synced/file").WantStatus(0)
}

func TestRootIsToldHowToWorkInAnotherUsersProject(t *testing.T) {
	needOtherUsers(t)
	u := testnet.NewUserOnDisk(t, testnet.Root)
	granted := u.Mkdir("~/granted")
	testkit.Must(t, os.Chown(u.Project, 1001, 1002))
	testkit.Must(t, os.Chown(granted, 1003, 1003))
	const remedy = "setpriv --reuid=1001 --regid=1002 --clear-groups"
	inside(u, "touch made", "--write", granted).WantFailure().WantStderr(remedy, granted+" belongs to user 1003")
	home := u.Mkdir("~/theirs")
	testkit.Must(t, os.Chown(home, 1001, 1002))
	u.WithEnv("HOME="+home).Exec("sh", "-c", remedy+" egressbox run -- touch made").WantStatus(0).WantAbsent("belongs to")
}

func TestGitTrustsAnotherUsersRepositoryAsOnTheHost(t *testing.T) {
	needOtherUsers(t)
	testneed.Program(t, "git", "git")
	u := testnet.NewUser(t, testnet.Root)
	u.Exec("sh", "-ec", "git init -q; chown -R 1001 .").WantStatus(0)
	inside(u.WithEnv("SUDO_UID=1001"), "git status").WantStatus(0)
	for config, want := range map[string]int{"/other": 128, u.Project: 0, "*": 0, "*\ndirectory =": 128} {
		u.WriteFile("~/.gitconfig", "[safe]\ndirectory = "+config+"\n")
		u.Exec("git", "status").WantStatus(want)
		inside(u, "git status").WantStatus(want)
	}
}

func TestAnOverlayWorksOnAnotherUsersFiles(t *testing.T) {
	needOtherUsers(t)
	u := testnet.NewUserOnDisk(t, testnet.Root)
	u.WriteFile("team/file", "text\n")
	u.Exec("sh", "-ec", `chown -R 1001:50 team; chmod -R g+w team; chown 1000:1000 .`).WantStatus(0)
	const edit = "egressbox run $0 -- sh -c 'echo more >>team/file'"
	asMember(t, u, "script", "-qec", strings.Replace(edit, "$0", "--overlay", 1), "/dev/null").WantFailure().WantStdout("use --overlay-copy")
	asMember(t, u, "sh", "-c", edit, "--overlay-copy").WantStatus(0)
	testkit.Must(t, os.Chown(u.Project, 1000, 50))
	asMember(t, u, "sh", "-c", edit, "--overlay").WantStatus(0).WantStderr(" of the project")
}
