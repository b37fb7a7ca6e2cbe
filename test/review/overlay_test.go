//go:build linux

package review_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	blocked  = 1
	badUsage = 125
)

// withOldBwrap puts a bwrap on PATH that lacks --overlay, as those before 0.11 do.
func withOldBwrap(t *testing.T, u *testnet.User) *testnet.User {
	u.WriteFile("~/old/bwrap", `#!/bin/sh
case " $* " in *" --overlay-src "*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1; esac
exec `+testneed.Program(t, "bwrap", "bubblewrap")+` "$@"
`)
	return u.WithBackend(testnet.Bwrap).WithEnv("PATH=" + u.Path("~/old") + ":" + os.Getenv("PATH"))
}

// forEachMethod runs test on overlayfs through both back ends, and on a copy, for
// both users. announced is what a verbose run says of its method.
func forEachMethod(t *testing.T, test func(t *testing.T, u *testnet.User, announced string)) {
	t.Parallel()
	const onCopy = "overlayfs is not available here, so the command works on a c"
	// Before Linux 6.6, tmpfs cannot hold an overlay's writes.
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		if u.Backend == testnet.Bwrap && !strings.Contains(u.Exec("bwrap", "--help").Stdout, "--overlay-src") {
			test(t, u, onCopy) // the machine's own bwrap is that old
		} else {
			test(t, u, "the project is behind overlayfs")
		}
	})
	t.Run("copy", func(t *testing.T) {
		t.Parallel()
		testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
			test(t, withOldBwrap(t, u), onCopy)
		})
	})
}

func shell(u *testnet.User, script string) { u.Exec("sh", "-ec", script).WantStatus(0) }

func onOverlay(u *testnet.User, script string, flags ...string) testnet.Result {
	return u.Run(append(append([]string{"run", "-v", "--overlay"}, flags...), "--", "sh", "-ec", script)...)
}

func wantFile(t *testing.T, u *testnet.User, path, want string) {
	t.Helper()
	if got := u.ReadFile(path); got != want {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func wantNoRuns(t *testing.T, u *testnet.User) {
	t.Helper()
	if left, _ := filepath.Glob(u.Path("~/.local/state/egressbox/overlays/*/*")); len(left) > 0 {
		t.Errorf("overlays are left: %v", left)
	}
}

func TestAStateFolderWithoutAttributesGetsACopy(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Root)
	state := u.Mkdir("~/.local/state")
	if err := unix.Mount("ramfs", state, "ramfs", 0, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(state, unix.MNT_DETACH) })
	shell(u, "mkdir old; echo 1 >old/inner")
	onOverlay(u, "rm -r old; mkdir old; ls old").WantStatus(0).WantStderr("works on a copy").WantAbsent("inner")
	wantFile(t, u, "old/inner", "1\n")
}

func TestReviewAndApply(t *testing.T) {
	forEachMethod(t, func(t *testing.T, u *testnet.User, announced string) {
		shell(u, "echo 1 >edit; echo 2 >gone; echo 3 >mode; mkdir old; echo 4 >old/inner")
		before := snapshot(t, u.Project)
		onOverlay(u, "echo more >>edit; rm gone; chmod 755 mode; mv old new; ln -s edit link; cat link; exit 3").
			WantStatus(3).WantStdout("1\nmore\n").WantStderr(announced, "kept aside")
		wantSame(t, "after the run", snapshot(t, u.Project), before)

		u.Run("changes", "list").WantStatus(0).
			WantStdout("changed  edit\n", "deleted  gone\n", "changed  mode (mode 644 -> 755)\n", "renamed  old/ -> new/\n", "new      link (link to edit)\n")
		u.Run("changes", "diff").WantStatus(0).WantStdout("+++ b/edit\n@@ -1 +1,2 @@\n 1\n+more\n")
		u.Run("changes", "apply").WantStatus(0).WantStdout("applied")
		wantSame(t, "after the apply", snapshot(t, u.Project), map[string]string{
			"edit": "-rw-r--r-- 1\nmore\n", "mode": "-rwxr-xr-x 3\n", "new": "drwxr-xr-x", "new/inner": "-rw-r--r-- 4\n", "link": "link to edit",
		})
		onOverlay(u, "cat edit").WantStatus(0).WantStderr("changed nothing")
		wantNoRuns(t, u)
	})
}

func TestOverlayBesideGrants(t *testing.T) {
	forEachMethod(t, func(t *testing.T, u *testnet.User, _ string) {
		testneed.Program(t, "git", "git")
		shell(u, "git init -q; mkdir inner ~/outer; echo 1 >locked; echo hush >hidden")
		u.WriteSettings(`{"filesystem": {"denyWrite": ["locked"], "denyRead": ["hidden"]}}`)
		before := snapshot(t, u.Project)
		const script = `echo 1 >inner/file; echo 2 >~/outer/file; git status --short
			for path in .git/new locked; do if (echo x >$path); then echo wrote $path; fi; done; cat hidden || true`
		onOverlay(u, script, "--write", "inner", "--write", u.Path("~/outer"), "--git-write").
			WantStatus(0).WantStdout("?? inner/").WantAbsent("wrote").WantAbsent("hush").
			WantStderr("--git-write has no effect", "outer take effect at once").WantAbsent("inner take effect")
		wantFile(t, u, "~/outer/file", "2\n")
		wantSame(t, "after the run", snapshot(t, u.Project), before)
		u.Run("changes", "list").WantStatus(0).WantStdout("new      inner/file\n").WantAbsent("[blocked")
		u.Run("changes", "discard").WantStatus(0)

		// No grant, be it above the project or of its git folder, lets a write through.
		onOverlay(u, "echo 1 >top; echo 2 >.git/new", "--write", u.Home, "--write", ".git").WantStatus(0)
		wantSame(t, "after the run with wide grants", snapshot(t, u.Project), before)
		u.Run("changes", "list").WantStatus(0).WantStdout("new      top\n", "new      .git/new [blocked: protected]")
	})
}

func TestSeveralRunsShareAProject(t *testing.T) {
	forEachMethod(t, func(t *testing.T, u *testnet.User, _ string) {
		u.WriteFile("shared", "base\n")
		names := []string{"one", "two"}
		var runs []*testnet.Process
		var ids []string
		for _, name := range names {
			run := u.Start("run", "--overlay", "--", "sh", "-ec", `echo $0 >>shared; touch $0; echo "id $EGRESSBOX_RUN ."; read go; ls; cat shared`, name)
			run.WaitFor(" .")
			runs, ids = append(runs, run), append(ids, strings.Fields(run.Stdout())[1])
		}
		var listed []struct{ Running bool }
		if result := u.Run("changes", "list", "--json"); json.Unmarshal([]byte(result.Stdout), &listed) != nil || len(listed) != 2 || !listed[0].Running {
			t.Errorf("want two live runs:\n%s", result)
		}
		u.Run("changes", "apply", ids[0]).WantStatus(badUsage).WantStderr(ids[0], "still")
		for i, run := range runs {
			if _, err := run.Stdin.Write([]byte("\n")); err != nil {
				t.Fatal(err)
			}
			run.Wait().WantStatus(0).WantStdout("base\n" + names[i] + "\n").WantAbsent(names[1-i] + "\n")
		}

		u.Run("changes", "apply").WantStatus(badUsage).WantStderr(ids...)
		u.Run("changes", "apply", ids[0][:8]).WantStatus(0)
		u.Run("changes", "apply", ids[1]).WantStatus(blocked).WantStderr("\n  changed  shared [blocked: changed in the project", "--skip-blocked").WantAbsent(`\n`)
		if u.Exists("two") {
			t.Error("a blocked apply wrote a file")
		}
		u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
		u.Run("changes", "discard").WantStatus(0)
		wantSame(t, "at the end", snapshot(t, u.Project), map[string]string{"shared": "-rw-r--r-- base\none\n", "one": "-rw-r--r-- ", "two": "-rw-r--r-- "})
		wantNoRuns(t, u)
	})
}

func TestApplyRefusesWhatNoMountCouldHold(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.Mkdir("folder")
	u.Mkdir("~/elsewhere")
	u.WriteSettings(`{"filesystem": {"denyWrite": ["**/*.pem"], "globsMatchExistingOnly": true}}`)
	onOverlay(u, "mkdir .egressbox; touch .egressbox/sandbox.json new.pem later folder/file fine").WantStatus(0)
	u.WriteSettings(`{"filesystem": {"denyWrite": ["later"]}}`)
	shell(u, "rmdir folder; ln -s ~/elsewhere folder")

	u.Run("changes", "apply").WantStatus(blocked).
		WantStderr(".egressbox/sandbox.json [blocked: protected]", "new.pem [blocked: matched by a denyWrite", "later [blocked: protected]", "folder/file [blocked")
	u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
	wantSame(t, "the project", snapshot(t, u.Project), map[string]string{"fine": "-rw-r--r-- ", "folder": "link to " + u.Path("~/elsewhere")})
	wantSame(t, "the link's target", snapshot(t, u.Path("~/elsewhere")), nil)
}

func TestChangesOutliveAKilledRun(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	run := u.Start("run", "--overlay", "--", "sh", "-c", "echo kept >file; echo written; read never")
	run.WaitFor("written")
	if err := run.Kill(); err != nil {
		t.Fatal(err)
	}
	run.Wait()
	u.Run("changes", "apply").WantStatus(0)
	wantFile(t, u, "file", "kept\n")
}

func TestOverlayMisuse(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	for _, flag := range []string{"--sandbox=read-only", "--sandbox=full-access", "--backend=app"} {
		onOverlay(u, "touch made", flag).WantStatus(badUsage).WantStderr("--overlay")
	}
	u.Run("run", "--overlay", "--", "no-such-program").WantStatus(127)
	u.Run("changes", "list", "--json").WantStatus(0).WantStdout("[]")
	u.Run("changes", "apply").WantStatus(badUsage).WantStderr("no overlay run")
	u.Run("changes", "discard", "../..").WantStatus(badUsage).WantStderr("no overlay run")
	u.Run("changes", "apply", "--force").WantStatus(badUsage).WantStderr("only with discard")
	u.Run("changes", "diff", "--json").WantStatus(badUsage).WantStderr("only with list")
	wantSame(t, "the project", snapshot(t, u.Project), nil)
	wantNoRuns(t, u)
}

func TestAFolderCanBeRenamedOnACopy(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "/usr/bin/python3", "python3")
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("old/file", "text")
	u.Run("run", "--overlay-copy", "/usr/bin/python3", "-c", "import os; os.rename('old', 'new')").WantStatus(0)
	if !u.Exists("old/file") || u.Exists("new") {
		t.Fatal("the run changed the project")
	}
	u.Run("changes", "apply").WantStatus(0)
	if u.Exists("old") || u.ReadFile("new/file") != "text" {
		t.Error("the folder was not renamed")
	}
}
