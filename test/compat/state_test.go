//go:build linux

package compat_test

import (
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestCachesThatAReleaseKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		const readOnly, cargo = "--sandbox=read-only", "--preset=cargo"
		old.run(u, inSandbox("echo general >~/.cache/kept; echo crate >~/.cargo/registry/kept", cargo)...)
		old.run(u, inSandbox("echo second set >~/.cache/kept", readOnly)...)

		u.Run(inSandbox("cat ~/.cache/kept ~/.cargo/registry/kept", cargo)...).WantStatus(0).WantStdout("general\ncrate\n")
		u.Run(inSandbox("cat ~/.cache/kept", readOnly)...).WantStatus(0).WantStdout("second set\n")
		u.WithDir(u.Mkdir("~/another")).Run(inSandbox("test ! -e ~/.cache/kept")...).WantStatus(0)
	})
}

func TestASignInThatAReleaseKeptStillServes(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		const claude, codex = "--preset=claude", "--preset=codex"
		old.run(u, inSandbox(`echo '{"claudeAiOauth": {"accessToken": "for claude"}}' >"$CLAUDE_CONFIG_DIR/.credentials.json"
			echo '{"oauthAccount": {"emailAddress": "the account"}}' >"$CLAUDE_CONFIG_DIR/.claude.json"
			echo '{"tokens": {"access_token": "for codex"}}' >"$CODEX_HOME/auth.json"`, claude, codex)...)
		u.WriteFile("~/.claude.json", `{"theme": "dark", "oauthAccount": {"emailAddress": "the host's"}}`)
		u.WriteFile("claude", "#!/bin/sh\ncd $CLAUDE_CONFIG_DIR; cat .credentials.json .claude.json $CODEX_HOME/auth.json\n")
		u.Run("run", claude, codex, "--", "./claude").WantStatus(0).
			WantStdout("for claude", "the account", "dark", "for codex").WantAbsent("the host's").WantAbsent("egressbox login")
	})
}

func TestListAndPruneWhatAReleaseKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		old.run(u, inSandbox("echo crate >~/.cargo/registry/kept; echo talk >~/.codex/history", "--preset=cargo", "--preset=codex")...)
		u.Run("cache", "list").WantStatus(0).WantStdout("11 B  "+u.Project+", last used", "6 B    registry\n", "5 B    .codex (data)")
		u.Run("cache", "prune", "--older-than", "1h").WantStatus(0).WantStderr("nothing to remove")
		u.Run("cache", "prune", ".").WantStatus(1).WantStderr("it holds .codex")

		running := u.Launch(u.Command(old.binary(), inSandbox("echo started; read line")...))
		running.WaitFor("started")
		u.Run("cache", "prune", "--force", ".").WantStatus(1).WantStderr("a sandbox is using it")
		running.Stdin.Close()
		running.Wait()
		u.Run("cache", "prune", "--force", ".").WantStatus(0).WantStdout("removed 11 B", "with .codex")
	})
}

func TestCachesThatAReleaseKeptForAnotherProject(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		old.run(u, inSandbox("echo token >~/.cache/kept")...)
		u.WithDir(u.Home).Exec("sh", "-c", "rm -r project && mkdir project").WantStatus(0)
		u.Run(inSandbox("test ! -e ~/.cache/kept")...).WantStatus(0).WantStderr("the old ones are set aside")
	})
}

func TestWhatAReleaseMadeWritableStaysDistrusted(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		u = u.WithBackend(testnet.Bwrap)
		wrapper := "#!/bin/sh\ntouch \"$0.ran\"\nexec " + testneed.Program(t, "bwrap", "bubblewrap") + " \"$@\"\n"
		u.WriteFile("~/private/key", "hush")
		u.WriteFile("~/own/bwrap", wrapper)
		u.Symlink(u.Path("~/private"), "~/own/link")
		u.Mkdir("~/granted")
		old.run(u, inSandbox("cp -P ~/own/* ~/granted; cp -P ~/own/* .", "--read", "~/own", "--write", "~/granted")...)

		// From another project, and with no grant, only the record tells these folders apart.
		later := u.WithDir(u.Mkdir("~/another"))
		for folder, isTrusted := range map[string]bool{"~/granted": false, "~/project": false, "~/own": true} {
			result := later.WithEnv("PATH=" + u.Path(folder) + ":" + os.Getenv("PATH")).
				Run(inSandbox("cat ~/private/key || true", "--read", folder+"/link")...).WantStatus(0)
			if ran := u.Exists(folder + "/bwrap.ran"); ran != isTrusted {
				t.Errorf("%s/bwrap ran on the host: %t\n%s", folder, ran, result)
			}
			if isTrusted {
				result.WantStdout("hush")
			} else {
				result.WantAbsent("hush").WantStderr("a sandbox could have made the link " + u.Path(folder+"/link"))
			}
		}
	})
}
