//go:build linux

package review_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

var overlayFlags = []string{"--overlay", "--overlay-copy"}

func TestAFullDiskLosesNoFile(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		small := u.Mkdir("~/small")
		if err := unix.Mount("tmpfs", small, "tmpfs", 0, fmt.Sprintf("size=256k,uid=%d", u.ID())); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Unmount(small, unix.MNT_DETACH) })
		u = u.WithDir(u.Mkdir("~/small/app"))
		const tooBig = "; head -c 300000 /dev/zero >big"
		for _, flag := range overlayFlags {
			shell(u, "rm -rf ./*; mkdir notes; echo mine >notes/a")
			u.Run("run", flag, "--", "sh", "-ec", "mv notes texts"+tooBig).WantStatus(0)
			u.Run("changes", "apply").WantStatus(badUsage).WantStderr("no space left")
			u.Run("changes", "discard").WantStatus(0)
			wantSame(t, flag, snapshot(t, small+"/app"), map[string]string{"notes": "drwxr-xr-x", "notes/a": "-rw-r--r-- mine\n"})

			// Here the folder is in the way of a file, so it has to go first.
			u.Run("run", flag, "--", "sh", "-ec", "mv notes texts; touch notes"+tooBig).WantStatus(0)
			u.Run("changes", "apply").WantStatus(badUsage).WantStderr("no space left", "only copy")
			u.Run("changes", "discard").WantStatus(badUsage).WantStderr("only copy", "discard --force")
			u.Exec("sh", "-c", "cat ~/.local/state/egressbox/overlays/*/files/texts/a").WantStdout("mine\n")
			u.Run("changes", "discard", "--force").WantStatus(0).WantStderr("not undone")
			wantNoRuns(t, u)
		}
	})
}

func TestAFolderSwappedDuringTheRunIsAConflict(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		for _, flag := range overlayFlags {
			shell(u, "rm -rf ./*; mkdir src other lib; echo old >src/a; echo host >other/a; echo old >lib/a")
			run := u.Start("run", flag, "--", "sh", "-ec", "echo run >src/a; echo run >lib/a; echo written; read go")
			run.WaitFor("written")
			shell(u, "rm -r src; mv other src; touch src/t lib/t; rm src/t lib/t")
			if _, err := run.Stdin.Write([]byte("\n")); err != nil {
				t.Fatal(err)
			}
			run.Wait().WantStatus(0)
			u.Run("changes", "apply").WantStatus(blocked).WantStderr("src/a [blocked")
			u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
			wantFile(t, u, "src/a", "host\n")
			wantFile(t, u, "lib/a", "run\n")
			u.Run("changes", "discard").WantStatus(0)
		}
	})
}

func TestADeniedFileStaysWhereItIs(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		shell(u, `mkdir -p conf deep/er/keys glob locked kept free; echo fine | tee locked/f kept/f >free/f
			echo hush | tee conf/.env deep/er/keys/k >glob/x.pem`)
		u.WriteSettings(`{"isolation": {"protected": ["kept/f"]}, "filesystem": {"globsMatchExistingOnly": true,
			"denyRead": ["conf/.env", "deep/er/keys", "**/*.pem"], "denyWrite": ["locked/f"]}}`)
		before := snapshot(t, u.Project)
		const script = `for d in conf deep/er deep glob locked kept; do
				/usr/bin/python3 -Sc "import os; os.rename('$d', '$d.renamed')" && echo moved $d
				mv $d $d.moved && echo moved $d
			done 2>/dev/null
			ln conf/.env twin; cat conf*/.env twin; mv free freed; echo beside >conf/new`
		for _, flag := range overlayFlags {
			u.Run("run", flag, "--", "sh", "-c", script).WantStatus(0).WantAbsent("moved ").WantAbsent("hush")
			if found := u.Exec("grep", "-rlsD", "skip", "hush", u.Path("~/.local/state")).Stdout; found != "" {
				t.Errorf("%s copied a secret to %s", flag, found)
			}
			u.Run("changes", "diff").WantStatus(0).WantAbsent("hush")
			u.Run("changes", "apply").WantStatus(0)
			after := snapshot(t, u.Project)
			for name, was := range before {
				if !strings.HasPrefix(name, "free") && after[name] != was {
					t.Errorf("%s: %s has become %q", flag, name, after[name])
				}
			}
			if strings.Count(fmt.Sprint(after), "hush") != 3 || after["conf/new"] == "" || after["freed/f"] == "" {
				t.Errorf("%s left %q", flag, after)
			}
			shell(u, "rm -rf ./*.moved deep/*.moved conf/new; mv freed free")
		}
	})
}

func TestTheHostMovingADeniedFileStopsAnOverlayfsRun(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		u = u.WithBackend(testnet.Builtin) // an older bwrap cannot mount overlayfs
		u.WriteSettings(`{"filesystem": {"denyRead": ["conf/.env"]}}`)
		for move, status := range map[string]int{"mv conf/.env conf/x": 137, "mv conf config": 137, "mv conf/other conf/x": 0} {
			shell(u, "rm -rf ./*; mkdir conf; echo hush >conf/.env; touch conf/other")
			run := u.Start("run", "--overlay", "--", "sh", "-c", "echo started; read go")
			run.WaitFor("started")
			shell(u, move)
			if status != 0 {
				run.WaitFor("was moved on the host")
			} else if _, err := run.Stdin.Write([]byte("\n")); err != nil {
				t.Fatal(err)
			}
			run.Wait().WantStatus(status)
		}
	})
}
