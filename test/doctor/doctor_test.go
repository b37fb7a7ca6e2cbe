//go:build linux

// Package doctor_test holds what doctor and a failed run say about the host.
package doctor_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/cli/doctor"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == withoutNetfilter {
		fmt.Fprintln(os.Stderr, execWithoutNetfilter(os.Args[2:]))
		os.Exit(1)
	}
	testnet.Main(m)
}

func TestDoctorReportsEachLayer(t *testing.T) {
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		var report struct {
			Healthy bool
			Layers  doctor.Report
		}
		if err := json.Unmarshal([]byte(u.Run("doctor", "--json").WantStatus(0).Stdout), &report); err != nil || !report.Healthy {
			t.Fatalf("%+v, %v", report, err)
		}
		found := map[string]doctor.Finding{}
		for _, finding := range report.Layers {
			found[finding.Layer] = finding
		}
		for layer, want := range map[string]doctor.Status{
			"back end": doctor.OK, "user namespaces": doctor.OK, "capture": doctor.OK, "seccomp": doctor.OK, "config": doctor.OK, "serve": doctor.Off,
		} {
			if found[layer].Status != want {
				t.Errorf("%s: %+v, want %s", layer, found[layer], want)
			}
		}
		if found["back end"].Detail != string(u.Backend) || found["Landlock"].Detail == "" {
			t.Errorf("%+v", report.Layers)
		}
	})
}

func TestDoctorSeesServeAndBrokenSettings(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	serve := u.Start("serve", "--listen", "127.0.0.1:0")
	serve.WaitFor("sandbox on (")
	serve.WaitFor("listening on")
	u.Run("doctor").WantStatus(0).WantStdout("listening on 127.0.0.1:")
	u.WriteSettings(`{"networks": {}}`)
	u.Run("doctor").WantStatus(1).WantStdout("sandbox.json:1", "the filter is in force")
}

func TestAutoDoesWithoutAMissingOrBrokenBwrap(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	missing := u.WithoutProgram("bwrap")
	missing.Run("run", "-v", "true").WantStatus(0).WantStderr("sandbox on (builtin)")
	missing.Run("run", "--backend", "bwrap", "true").WantStatus(125).WantStderr("install the package bubblewrap")

	u.WriteFile("~/bin/bwrap", "#!/bin/sh\necho 'bwrap: out of order' >&2\nexit 1\n")
	broken := withFirstOnPath(u, "~/bin")
	broken.Run("run", "-v", "true").WantStatus(0).WantStderr("sandbox on (builtin)", "passed over: bwrap: out of order")
	broken.Run("doctor").WantStatus(0).WantStdout("out of order")
}

func TestAHangingBwrapIsNamed(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("~/bin/bwrap", "#!/bin/sh\nexec /bin/sleep 600\n")
	withFirstOnPath(u, "~/bin").Run("run", "--backend", "bwrap", "touch", "ran").
		WantStatus(125).WantStderr("hangs", "--backend builtin")
	if u.Exists("ran") {
		t.Error("the command ran")
	}
}

func TestHostsThatCannotSandbox(t *testing.T) {
	testneed.Program(t, "unshare", "util-linux")
	for name, host := range map[string]struct{ spoil, want string }{
		"namespaces off": {"echo 0 >/proc/sys/user/max_user_namespaces", "sysctl -w user.max_user_namespaces"},
		"masked /proc":   {"mount --bind /dev/null /proc/uptime", "systempaths=unconfined"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := testnet.NewUser(t, testnet.Ordinary)
			within := func(script string) testnet.Result {
				return u.Exec("unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", script)
			}
			within("egressbox run touch twin").WantStatus(0)
			within(host.spoil+"; egressbox run -v touch ran").WantStatus(125).WantStderr(host.want, "sandbox unavailable")
			within(host.spoil+"; egressbox doctor").WantStatus(1).WantStdout(host.want, "not tested")
			if !u.Exists("twin") || u.Exists("ran") {
				t.Error("only the command on the sound host should have run")
			}
		})
	}
}
