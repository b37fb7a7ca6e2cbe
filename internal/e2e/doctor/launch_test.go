//go:build linux

package doctor_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testnet"
)

func withFirstOnPath(u *testnet.User, folder string) *testnet.User {
	return u.WithEnv("PATH=" + u.Path(folder) + ":" + os.Getenv("PATH"))
}

func TestDoctorRunsNoBwrapFromTheProject(t *testing.T) {
	t.Parallel()
	for folder, wantRun := range map[string]bool{"tools": false, "~/tools": true} {
		u := testnet.NewUser(t, testnet.Ordinary)
		u.WriteFile(folder+"/bwrap", "#!/bin/sh\ntouch "+u.Path("~/ran")+"\nexit 1\n")
		withFirstOnPath(u, folder).Run("doctor").WantStatus(0)
		if u.Exists("~/ran") != wantRun {
			t.Errorf("the bwrap in %s ran: %v", folder, !wantRun)
		}
	}
}

func TestASignalEndsAStalledLaunch(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	// Descriptor 5 is the command's standard output.
	u.WriteFile("~/bin/bwrap", "#!/bin/sh\necho stalled >&5\nexec /bin/sleep 600\n")
	running := withFirstOnPath(u, "~/bin").Start("run", "touch", "ran")
	running.WaitFor("stalled")
	if err := running.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	running.Wait().WantStatus(143)
	if u.Exists("ran") {
		t.Error("the command ran")
	}
}
