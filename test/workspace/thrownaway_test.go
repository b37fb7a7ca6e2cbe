//go:build linux

package workspace

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const thrownAway = "thrown away"

func TestWorkThatIsThrownAwayIsNamed(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		const work = `git worktree add -q ../feature; put ../feature/f; put ~/notes; mkdir -p ~/go/bin ~/go/pkg; put ~/go/bin/tool; put ~/go/pkg/cached`
		inside(u, work+"; put /run/state", "--git-write").
			WantStderr(": the files in ~/feature, ~/go/bin/tool, ~/notes, /run/state; ", "--write ~/feature --write ~/go/bin --write ~/notes --write /run/state (create")

		outside(u, `git worktree prune; mkdir -p ~/feature ~/go/bin; touch ~/notes`)
		inside(u, work, "--git-write", "--write", "~/feature", "--write", "~/go/bin", "--write", "~/notes").WantAbsent(thrownAway)
		wantEqual(t, "what the flags kept", u.ReadFile("~/feature/f")+u.ReadFile("~/go/bin/tool")+u.ReadFile("~/notes"), "changed\nchanged\nchanged\n")
	})
}

func TestWorkIsNamedAfterAStop(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile(".env", secret)
		u.WriteSettings(`{"filesystem": {"denyRead": [".env"]}}`)
		process := paused(u, `put ~/notes; pause`)
		outside(u, `rm .env`)
		process.Wait().WantStderr("--write ~/notes")
	})
}

func TestScratchFilesAreThrownAwayInSilence(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	testneed.Program(t, "npm", "npm")
	testneed.Program(t, "python3", "python3")
	inside(u, `put /tmp/f; put /var/tmp/f; put /dev/shm/f; put ~/.cache/f; mkdir -p ~/empty/too; mkfifo ~/pipe
		git status; npm --offline --no-update-notifier ls; echo true | bash -i
		python3 -c 'import os, readline; readline.write_history_file(os.path.expanduser("~/.python_history"))'
		ls ~/.npm/_logs/* ~/.bash_history ~/.python_history`, "--git-write").WantAbsent(thrownAway)
}

func TestTheSearchForLostWorkTakesHostileFolders(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/private/"+secret, "")
	u.Mkdir("~/data")
	u.Symlink("data", "~/alias")
	u.WriteSettings(`{"filesystem": {"denyRead": ["~/.aws"], "allowRead": ["~/alias"]}}`)
	for script, want := range map[string]string{
		`put ~/'$(id)'"$(printf '\033\377')"`:             `--write ~/$'$(id)\x1b\xff'`,
		`ln -s ~/private ~/link`:                          ": ~/link;",
		`rm ~/alias; put ~/alias`:                         ": ~/alias;",
		`mkdir ~/.aws; put ~/.aws/config`:                 "~/.aws/config (which denyRead covers)\n",
		`mkdir ~/locked; put ~/locked/f; chmod 0 ~/lock*`: "the files in ~/locked;",
		`put ~/f; chmod 0 ~`:                              "cannot be named: permission denied",
		`mkdir -p ~/$(seq -s / 500)`:                      "/15/16;",
		`cd; seq 100 | xargs touch`:                       "and 92 more",
		`cd; seq 21000 | xargs mkdir`:                     "more than 20000 files",
	} {
		inside(u, script).WantStderr(want).WantAbsent("\x1b")
	}
}
