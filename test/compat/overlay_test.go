//go:build linux

package compat_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	blockedStatus = 1

	project = `echo 1 >edit; echo 2 >gone; echo 3 >mode; echo 4 >same; echo 5 >shared; printf '\0\1\2' >binary; ln -s edit moved-link
		mkdir old replaced; echo 6 >old/inner; echo 7 >replaced/before`
	// edits are the changes that can be applied.
	edits = `echo more >>edit; rm gone; chmod 755 mode; printf '\0\377' >>binary; ln -s edit link; ln -sf same moved-link
		mv old new; rm -r replaced; mkdir replaced; echo 8 >replaced/after; mkdir -m 700 empty; echo 9 >'naïve name'`
	// blockedEdits make files that did not exist at the launch, so only the overlay's record protects them.
	blockedEdits = `echo x >deploy.sh; echo x >new.lock; mkdir .egressbox; echo {} >.egressbox/sandbox.json; echo theirs >>shared`
)

// describe returns the name, kind, mode, target and content of all that is in dir.
func describe(u *testnet.User, dir string) string {
	return shell(u.WithDir(dir), `find . -mindepth 1 -printf '%p %M %l\n' | sort; find . -type f -exec sha256sum {} + | sort`).Stdout
}

func TestOverlayThatAReleaseKept(t *testing.T) {
	t.Parallel()
	for flag, method := range map[string]string{"--overlay": "behind overlayfs", "--overlay-copy": "works on a c"} {
		t.Run(flag[2:], func(t *testing.T) {
			forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
				testneed.Program(t, "git", "git")
				u = u.WithBackend(testnet.Builtin) // an older bwrap cannot mount overlayfs
				shell(u, project)
				u.WriteSettings(`{"isolation": {"protected": ["deploy.sh"]}, "filesystem": {"denyWrite": ["**/*.lock"], "globsMatchExistingOnly": true}}`)
				old.run(u, inSandbox(edits+"\n"+blockedEdits, "-v", flag)...).WantStderr(method)
				u.WriteSettings("{}")
				shell(u, "echo ours >>shared; cp -a . ~/patched; cp -a . ~/wanted; cd ~/wanted; "+edits)
				before := describe(u, ".")

				u.Run("changes", "list").WantStatus(0).WantAbsent("changed  same").WantStdout(
					"changed  edit\n", "deleted  gone\n", "changed  mode (mode 644 -> 755)\n", "changed  binary\n",
					"new      link (link to edit)\n", "changed  moved-link", "renamed  old/ -> new/\n",
					"deleted  replaced/before\n", "new      replaced/after\n", "new      empty/", "naïve name",
					"new      deploy.sh [blocked: protected]\n", "new      new.lock [blocked: ",
					"new      .egressbox/sandbox.json [blocked: protected]\n", "changed  shared [blocked: changed in the project")

				patch := u.Run("changes", "diff").WantStatus(0).WantStdout("+++ b/edit\n@@ -1 +1,2 @@\n 1\n+more\n", "GIT binary patch").Stdout
				shell(u.WithDir("~/patched").WithStdin(patch), "git apply; mkdir -m 700 empty") // a patch cannot hold a folder
				wantSame(t, "after git apply", describe(u, "~/wanted"), describe(u, "~/patched"))

				id := strings.Fields(u.Run("changes", "list").Stdout)[0]
				u.Run(inSandbox("grep -q theirs shared; test -e new/inner -a ! -e old -a ! -e replaced/before", "--continue", id)...).WantStatus(0)
				u.Run("changes", "apply").WantStatus(blockedStatus)
				wantSame(t, "after the refused apply", before, describe(u, "."))
				u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
				wantSame(t, "after the apply", describe(u, "~/wanted"), describe(u, "."))
				u.Run("changes", "discard").WantStatus(0)
				wantNoOverlay(t, u)

				old.run(u, inSandbox("echo last >>edit; touch other", flag)...)
				u.Run("changes", "apply", "--", "other").WantStatus(0).WantStdout("left in the overlay: 1 changed")
				u.Run("changes", "apply").WantStatus(0)
				wantSame(t, "after an apply with nothing blocked", "1\nmore\nlast\n", u.ReadFile("edit"))
				wantNoOverlay(t, u)
			})
		})
	}
}

func TestSecretThatAReleaseCopied(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		shell(u, "mkdir conf; echo hush >conf/.env; echo open >conf/other")
		u.WriteSettings(`{"filesystem": {"denyRead": ["conf/.env"]}}`)
		old.run(u, inSandbox("mv conf config || true; touch new", "--overlay-copy")...)
		u.Run("changes", "diff").WantStatus(0).WantAbsent("hush")
		u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
		wantSame(t, "the files with the secret", "./conf/.env\n", shell(u, "test -e new; grep -rl hush .").Stdout)
	})
}

func TestFolderSwappedUnderAReleasesRun(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		u = u.WithBackend(testnet.Builtin)
		shell(u, "mkdir src other lib; echo old | tee src/a >lib/a; echo host >other/a; mkdir ~/talk; mkfifo ~/talk/ready ~/talk/go")
		host := u.Launch(u.Command("sh", "-ec", "read _ <~/talk/ready; rm -r src; mv other src; touch src/t; rm src/t; echo >~/talk/go"))
		old.run(u, inSandbox("echo run | tee src/a >lib/a; echo >~/talk/ready; read _ <~/talk/go", "--overlay", "--write", u.Path("~/talk"))...)
		host.Wait().WantStatus(0)
		u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
		wantSame(t, "after the apply", "host\nrun\n", u.ReadFile("src/a")+u.ReadFile("lib/a"))
	})
}

func wantSame(t *testing.T, when, want, got string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", when, diff)
	}
}

func wantNoOverlay(t *testing.T, u *testnet.User) {
	t.Helper()
	if left, _ := filepath.Glob(u.Path("~/.local/state/egressbox/overlays/*/*")); len(left) > 0 {
		t.Errorf("overlays are left: %v", left)
	}
}
