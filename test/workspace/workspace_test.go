//go:build linux

// Package workspace tests what a sandbox sees of the host, and the settings that decide it.
package workspace

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// withoutLandlock makes the test binary a launcher, under which the kernel seems an older one.
const withoutLandlock = "without-landlock"

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == withoutLandlock {
		fmt.Fprintln(os.Stderr, testnet.ExecWithoutLandlock(os.Args[2:]))
		os.Exit(1)
	}
	testnet.Main(m)
}

const secret = "what-the-sandbox-must-not-read"

// prelude lets a script assert that a command fails. Statuses 126 and 127 prove nothing.
const prelude = `set -eu
refused() {
	status=0; ("$@") >/dev/null 2>&1 || status=$?
	case $status in 0 | 126 | 127) echo "status $status from: $*" >&2; exit 90 ;; esac
}
put() { echo changed >"$1"; }
same() { [ "$1" = "$2" ] || { printf 'got:\n%s\nwant:\n%s\n' "$1" "$2" >&2; exit 91; }; }
pause() { echo paused; read -r _; }
`

func runArgs(script string, flags []string) []string {
	return append(append([]string{"run"}, flags...), "--", "sh", "-c", prelude+script)
}

// inside runs a script in a sandbox. It must succeed, and show no secret.
func inside(u *testnet.User, script string, flags ...string) testnet.Result {
	return u.Run(runArgs(script, flags)...).WantStatus(0).WantAbsent(secret)
}

// paused starts a script in a sandbox, and waits until it calls pause.
func paused(u *testnet.User, script string, flags ...string) *testnet.Process {
	process := u.Start(runArgs(script, flags)...)
	process.WaitFor("paused")
	return process
}

func resume(t *testing.T, process *testnet.Process) testnet.Result {
	t.Helper()
	_, err := io.WriteString(process.Stdin, "\n")
	testkit.Must(t, err)
	return process.Wait()
}

// outside runs a script on the host. It must succeed.
func outside(u *testnet.User, script string) testnet.Result {
	return u.Exec("sh", "-c", prelude+script).WantStatus(0)
}

func wantEqual(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

// makeRepository turns the project into a clone with one commit.
func makeRepository(t *testing.T, u *testnet.User) {
	t.Helper()
	testneed.Program(t, "git", "git")
	u.WriteFile("~/.gitconfig", "[user]\nname = Test Üser\nemail = user@example.com\n[init]\ndefaultBranch = main\n[http]\nextraHeader = "+secret+"\n")
	u.WriteFile("tracked", "one\n")
	u.WriteFile("src/code", "one\n")
	outside(u, `git init -q && git add -A && git commit -qm first`)
}

// listing describes all in home but egressbox's own folders.
func listing(t *testing.T, u *testnet.User) string {
	t.Helper()
	var lines strings.Builder
	testkit.Must(t, filepath.WalkDir(u.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.Name() == "egressbox" {
			return fs.SkipDir
		}
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		fmt.Fprint(&lines, path, " ", info.Mode())
		if !info.IsDir() || strings.HasPrefix(path, u.Project) {
			fmt.Fprint(&lines, " ", info.Size(), " ", info.ModTime().UnixNano())
		}
		lines.WriteString("\n")
		return nil
	}))
	return lines.String()
}
