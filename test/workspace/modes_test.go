//go:build linux

package workspace

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestReadOnlyModeLeavesTheNetworkAlone(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		host := testnet.NewHost(t).Web()
		u.WriteFile("code", "text")
		u.Mkdir("out")
		inside(u, `grep -q text code; refused put code; refused put new; put out/new; put /tmp/new; put ~/new; curl -fsS http://`+host.Name,
			"--sandbox", "read-only", "--allow", host.Name, "--write", "out").WantStdout(testnet.Greeting)
		wantEqual(t, "code", u.ReadFile("code"), "text")
	})
}

func TestFullAccessSaysThatItIsNoBoundary(t *testing.T) {
	u := testnet.NewParallelUser(t)
	inside(u, `put ~/real`, "--sandbox", "danger-full-access", "-q").WantStderr("confines nothing")
	wantEqual(t, "the file in home", u.ReadFile("~/real"), "changed\n")
	u.Run("run", "--sandbox", "full-access", "--deny", "example.com", "--", "true").WantStatus(125).WantStderr("--deny")
}

func TestModeIsSavedForOneProject(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteSettings("// mine\n{}\n")
	u.Run("mode").WantStatus(0).WantStdout("workspace-write (default)")
	u.WithDir("src").Run("mode", "read-only").WantStatus(0).WantStdout("read-only (" + u.SettingsFile)
	outside(u, "grep -q '// mine' "+u.SettingsFile)

	inside(u, `refused put new`)
	inside(u, `put new`, "--sandbox", "workspace-write")
	inside(u.WithDir(u.Mkdir("~/another")), `put new`)
	u.WithEnv("EGRESSBOX_SANDBOX=read-only").Run("mode", "workspace-write").WantStatus(0).WantStderr("EGRESSBOX_SANDBOX outweighs it")
	inside(u, `put new`)

	u.Run("mode", "readonly").WantStatus(125).WantStderr("read-only")
	u.WithDir(u.Home).Run("mode", "read-only").WantStatus(125).WantStderr("never a project")
}
