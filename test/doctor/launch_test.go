//go:build linux

package doctor_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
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
	u.WriteFile("~/bin/bwrap", "#!/bin/sh\necho >"+u.Path("~/stalled")+"\nexec /bin/sleep 600\n")
	running := withFirstOnPath(u, "~/bin").Start("run", "touch", "ran")
	testkit.Eventually(t, "bwrap has not been started", func() bool { return u.Exists("~/stalled") })
	if err := running.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	running.Wait().WantStatus(143)
	if u.Exists("ran") {
		t.Error("the command ran")
	}
}

func TestAnInnerSandboxCanCoverOurGeneratedFiles(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "bwrap", "bubblewrap")
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("hosts", "the inner sandbox's own")
	nested := strings.Fields("run bwrap --unshare-all --ro-bind / / --proc /proc --ro-bind hosts /etc/hosts cat /etc/hosts")
	u.Run(nested...).WantFailure().WantStderr("namespace")
	u.WriteSettings(`{"isolation": {"allowNestedNamespaces": true}}`)
	u.Run(nested...).WantStatus(0).WantStdout("the inner sandbox's own")
}
