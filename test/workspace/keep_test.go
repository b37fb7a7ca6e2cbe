//go:build linux

package workspace

import (
	"encoding/json"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestKeptFoldersLastForTheProjectAlone(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("~/.tool/login", secret)
		u.WriteSettings(`{"filesystem": {"keep": ["~/.tool", "~/.local/share/other"]}}`)
		inside(u, `refused test -e ~/.tool/login; put ~/.tool/history; put ~/.local/share/other/db; put ~/lost`).
			WantStderr("thrown away with the sandbox: ~/lost;")
		inside(u, `test -s ~/.tool/history; test -s ~/.local/share/other/db`)
		inside(u, `refused test -e ~/.tool/history`, readOnlyRun)
		inside(u.WithDir(u.Mkdir("~/another")), `refused test -e ~/.tool/history`)
		if u.Exists("~/.tool/history") || u.Exists("~/.local/share/other") {
			t.Error("the host's own folders were written")
		}
	})
}

func TestARepositoryCannotChooseWhatIsKept(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile(".egressbox/sandbox.json", `{"filesystem": {"keep": ["~/.tool"]}}`)
	inside(u, `refused test -e ~/.tool`).WantStderr("filesystem.keep")
}

func TestListAndPrune(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		u.Run("cache", "list", "--json").WantStatus(0).WantStdout("[]")
		u.WriteFile("~/precious/file", "")
		gone := u.WithDir(u.Mkdir("~/gone\x1b[2J"))
		inside(gone, `cd ~/.cache; head -c 1500000 /dev/zero >big; ln -s ~/precious link; mkdir -p locked/in; chmod 0 locked/in locked`)
		inside(u, `echo four >~/.cache/kept`)
		inside(u, `echo four >~/.cache/kept`, readOnlyRun)
		outside(u, `rmdir ~/gone*`)

		u.Run("cache", "list").WantStatus(0).WantAbsent("\x1b").
			WantStdout("1.5 MB  "+u.Path("~/gone"), "(gone)", "5 B  "+u.Project+", last used", "(read-only and overlay runs)", "5 B    "+u.Path("~/.cache"), "1.5 MB  in all")
		u.Run("cache", "prune", "--dry-run").WantStatus(0).WantStdout("would remove 1.5 MB").WantAbsent(u.Project)
		u.Run("cache", "prune", ".", "mistyped").WantStatus(125).WantStderr(`nothing is kept for "mistyped"`)
		u.Run("cache", "prune").WantStatus(0).WantStdout("removed 1.5 MB").WantAbsent(u.Project)
		u.Run("cache", "prune", "--older-than", "1d").WantStatus(0).WantStderr("nothing to remove").WantAbsent("--older-than")
		u.Run("cache", "prune").WantStatus(0).WantStderr("nothing to remove", "--older-than")

		running := paused(u, `pause; test -s ~/.cache/kept`)
		u.Run("cache", "list").WantStdout(u.Project + ", in use")
		u.Run("cache", "prune", "--all", "--force").WantStatus(0).WantStderr("a sandbox is using it").WantAbsent("removed")
		resume(t, running).WantStatus(0)

		u.Run("cache", "prune", "--older-than", "1ns").WantStatus(0).WantStdout("removed 5 B of " + u.Project + "\n")
		wantEqual(t, "what is left", outside(u, `ls ~/precious ~/.cache/egressbox/projects-v1 | grep -v /`).Stdout, "lock\n\nfile\n")
		inside(u, `refused test -e ~/.cache/kept`).WantAbsent(setAside)
	})
}

func TestPruneRemovesAnEmptyStoreWithoutNamingIt(t *testing.T) {
	u := testnet.NewParallelUser(t)
	inside(u.WithDir("/"), `true`)
	u.Run("cache", "prune", "--all", "--dry-run").WantStatus(0).WantStderr("nothing to remove").WantAbsent("would remove").WantAbsent("--all")
	u.Run("cache", "prune", "--dry-run", "/").WantStatus(0).WantStdout("would remove 0 B of /\n")

	inside(u, `echo four >~/.cache/kept`)
	wantEqual(t, "what is named", u.Run("cache", "prune", "--all").WantStatus(0).Stdout, "removed 5 B of "+u.Project+"\n")
	u.Run("cache", "list", "--json").WantStdout("[]")
}

func TestPruneLeavesDataUnlessForced(t *testing.T) {
	t.Parallel()
	for folder, settings := range map[string]string{
		"~/.codex":      `{"presets": ["codex"]}`,
		"~/.tool":       `{"filesystem": {"keep": ["~/.tool"]}}`,
		"~/.cache/tool": `{"filesystem": {"keep": ["~/.cache/tool"]}}`,
	} {
		u := testnet.NewUser(t, testnet.Ordinary)
		u.WriteSettings(settings)
		inside(u, `mkdir -p `+folder+`; put `+folder+`/history`)
		u.WriteSettings(`{}`)
		inside(u, `true`)

		u.Run("cache", "prune", "--all").WantStatus(0).WantStderr("it holds "+u.Path(folder), "--force").WantAbsent("removed")
		var stores []struct{ ID string }
		testkit.Must(t, json.Unmarshal([]byte(u.Run("cache", "list", "--json").Stdout), &stores))
		if len(stores) != 1 {
			t.Fatalf("got %v", stores)
		}
		u.Run("cache", "prune", stores[0].ID).WantStatus(1)
		u.Run("cache", "prune", "--force", stores[0].ID).WantStatus(0).WantStdout("with " + u.Path(folder))
		u.Run("cache", "list", "--json").WantStdout("[]")
	}
}
