//go:build linux

package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/cli/doctor"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// These tests hold the places where one package reads, or repeats, another's words.

func TestDoctorPartsTheLaunchersErrorFromItsFix(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("~/bin/bwrap", "#!/bin/sh\necho 'bwrap: Unknown option --perms' >&2\nexit 1\n")
	for backend, layer := range map[testnet.Backend]string{"auto": "bwrap", testnet.Bwrap: "back end"} {
		result := withFirstOnPath(u.WithBackend(backend), "~/bin").Run("doctor", "--json")
		var report struct{ Layers doctor.Report }
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || !slices.ContainsFunc(report.Layers, func(f doctor.Finding) bool {
			return f.Layer == layer && strings.Contains(f.Detail, "Unknown option") && strings.HasSuffix(f.Detail, "too old") && strings.HasPrefix(f.Fix, "install bubblewrap")
		}) {
			t.Errorf("the layer %q lacks its cause or its fix: %v\n%s", layer, err, result)
		}
	}
}

func TestTheHintForALocalAddressNamesARuleThatWorks(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, testnet.Greeting) }))
	defer server.Close()
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	u, host := testnet.NewUser(t, testnet.Ordinary), testnet.NewHost(t).ResolveTo(address.Addr())
	rule, target := fmt.Sprint("localhost:", address.Port()), host.Address(address.Port())
	u.Run("run", "--allow", target, "--", "curl", "-fs", target).WantFailure().WantStderr("add --allow " + rule)
	u.Run("run", "--allow", target, "--allow", rule, "--", "curl", "-fs", target).WantStatus(0).WantStdout(testnet.Greeting)
}

func TestADryRunNamesTheFolderThatOverlaysUse(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	result := u.Run("run", "--dry-run", "--overlay", "touch", "new").WantStatus(0)
	shown := regexp.MustCompile(`(?m) <- (.+)/RUN$`).FindStringSubmatch(result.Stdout)
	if shown == nil || u.Exists(shown[1]) {
		t.Fatalf("want a folder that is not made yet\n%s", result)
	}
	u.Run("run", "--overlay", "touch", "new").WantStatus(0)
	if kept, _ := filepath.Glob(shown[1] + "/*/files/new"); len(kept) != 1 {
		t.Errorf("%s holds %q", shown[1], kept)
	}
}
