//go:build linux

package system

import (
	"cmp"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func newRepository(t *testing.T) *testnet.User {
	t.Helper()
	testneed.Program(t, "git", "git")
	u := testnet.NewParallelUser(t).WithBackend(testnet.Builtin)
	u.Exec("sh", "-ec", `git init -q; mkdir -p deploy/keys ~/data; echo a | tee deploy/keys/key ~/data/file >.env`).WantStatus(0)
	return u
}

// onTerminal hides the script's words in a file, so that only its output can tell the cause.
func onTerminal(u *testnet.User, script, flags string) testnet.Result {
	u.WriteFile("task", "#!/bin/sh\n"+script+"\n")
	return u.Exec("sh", "-c", `script -qec "egressbox run `+flags+` -- ./task" /dev/null >&2`)
}

func TestAFailureOfTheCommandsOwnGetsNoHint(t *testing.T) {
	u := newRepository(t)
	for _, script := range []string{"false", "git log", "git diff --no-index .env /dev/null", "git branch --list x; exit 1", "rm absent", "cat ~/data/file", "touch /usr/new", "cd /tmp; git add ."} {
		inside(u, script).WantFailure().WantAbsent("egressbox:")
		onTerminal(u, script, "").WantFailure().WantAbsent("egressbox:")
	}
}

func TestEachHintsRemedyWorks(t *testing.T) {
	const denial = `{"filesystem": {"denyRead": [".env"], "denyWrite": ["deploy/keys"]}}`
	for _, c := range []struct {
		script, flags, settings, hint string
		// The remedy is other flags or settings, another script, or the host.
		thenFlags, thenSettings, thenScript string
		onHost, onlyOnTerminal              bool
	}{
		{script: "git add .env", hint: ".git is read-only; add --git-write", thenFlags: "--git-write"},
		{script: "git config a.b c", hint: "make that change on the host", onHost: true},
		{script: "git remote add a b", flags: "--git-write", hint: "on the host", onHost: true},
		{script: "git add .env", flags: "--overlay", hint: "use git on the host", onHost: true},
		{script: "mv .git old", hint: "do it on the host", onHost: true},
		{script: "touch new", flags: "--sandbox read-only", hint: "change the mode to workspace-write", thenFlags: "--sandbox workspace-write"},
		{script: "echo >~/data/new", flags: "--read ~/data", hint: "add --write HOME/data", thenFlags: "--read ~/data --write ~/data"},
		{script: "rm ~/data/file", flags: "--write ~/data/file", hint: "with --write HOME/data", thenFlags: "--write ~/data"},
		{script: "cat .env", settings: denial, hint: "is hidden by denyRead"},
		{script: "touch deploy/keys/new", settings: denial, hint: "is read-only by denyWrite"},
		{script: "mv deploy moved", settings: denial, hint: "renamed or replaced in the sandbox, because of denyWrite"},
		{script: "rm -r ~/.cache", hint: "remove what it holds", thenScript: "rm -rf ~/.cache/*"},
		{script: "ln .env /tmp/link", hint: "use mv or cp", thenScript: "cp .env /tmp/link", onlyOnTerminal: true},
		{script: "perl -e 'rename qw(deploy), qw(moved) or die $!'", flags: "--overlay", hint: "use --overlay-copy", thenFlags: "--overlay-copy", onlyOnTerminal: true},
		{script: "unshare -U true", hint: "set isolation.allowNestedNamespaces", thenSettings: `{"isolation": {"allowNestedNamespaces": true}}`},
	} {
		t.Run(strings.Fields(c.script)[0], func(t *testing.T) {
			u := newRepository(t)
			run := func(script, flags string) testnet.Result {
				return u.Exec("sh", "-c", "egressbox run "+flags+` -- sh -c "$0"`, script)
			}
			hint := strings.ReplaceAll(c.hint, "HOME", u.Home)
			u.WriteSettings(cmp.Or(c.settings, "{}"))
			if onTerminal(u, c.script, c.flags).WantFailure().WantStderr(hint); !c.onlyOnTerminal {
				run(c.script, c.flags).WantFailure().WantStderr(hint)
			}
			if u.WriteSettings(cmp.Or(c.thenSettings, "{}")); c.onHost {
				u.Exec("sh", "-c", c.script).WantStatus(0)
			} else {
				run(cmp.Or(c.thenScript, c.script), c.thenFlags).WantStatus(0)
			}
		})
	}
}

func TestExecsHintIsForTheSandboxsStart(t *testing.T) {
	u := newRepository(t)
	u.Run("exec", start(t, u), "git", "add", ".env").WantFailure().WantStderr("add --git-write as the sandbox starts")
	u.Run("exec", start(t, u, "--git-write"), "git", "add", ".env").WantStatus(0)
}

func TestASeccompKillIsExplained(t *testing.T) {
	testneed.Program(t, "gcc", "gcc")
	if runtime.GOARCH != "amd64" {
		t.Skip("the 32-bit program is for x86")
	}
	u := testnet.NewParallelUser(t)
	u.WriteFile("32.s", ".globl _start\n_start: mov $1, %eax; mov $0, %ebx; int $0x80\n")
	u.WriteFile("64.s", ".globl _start\n_start: mov $60, %eax; mov $0, %edi; syscall\n")
	u.Exec("sh", "-ec", "for bits in 32 64; do gcc -m$bits -nostdlib -static -o p$bits $bits.s; done").WantStatus(0)
	if u.Exec("sh", "-c", "./p32").Status != 0 {
		t.Skip("this kernel runs no 32-bit program")
	}
	const hint = "use a build for amd64"
	u.Run("run", "./p32").WantStatus(159).WantStderr(hint)
	onTerminal(u, "./p32 || exit 2", "").WantStatus(2).WantStderr(hint)
	u.Run("run", "./p64").WantStatus(0)
}

func TestRootIsToldHowToWriteASystemFolder(t *testing.T) {
	testkit.Must(t, unix.Mount("tmpfs", "/opt", "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { testkit.Must(t, unix.Unmount("/opt", unix.MNT_DETACH)) })
	u := testnet.NewUser(t, testnet.Root)
	inside(u, "mkdir -p /opt/tool/bin").WantFailure().WantStderr("add --write /opt\n")
	inside(u, "mkdir -p /opt/tool/bin", "--write", "/opt").WantStatus(0)
}
