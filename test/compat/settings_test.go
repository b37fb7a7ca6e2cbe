//go:build linux

package compat_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A setting is one key of `config show --json`.
type setting struct {
	Value  any
	Source string
	Items  []setting
}

// wantSameSettings compares each value that the release took from a file, and the line that it names.
func wantSameSettings(t *testing.T, u *testnet.User, old release, atLeast int, flags ...string) {
	t.Helper()
	args := append([]string{"config", "show", "--json"}, flags...)
	var then, now struct{ Settings map[string]setting }
	must(t, json.Unmarshal([]byte(old.run(u, args...).Stdout), &then))
	must(t, json.Unmarshal([]byte(u.Run(args...).WantStatus(0).Stdout), &now))
	compared := 0
	for key, want := range then.Settings {
		if len(want.Items) == 0 && !strings.HasPrefix(want.Source, u.SettingsFile) {
			continue
		}
		compared++
		if diff := cmp.Diff(want, now.Settings[key]); diff != "" {
			t.Errorf("%s (-release +now):\n%s", key, diff)
		}
	}
	if compared < atLeast {
		t.Errorf("the release shows %d keys from the file, want %d or more", compared, atLeast)
	}
}

func TestSettingsThatAReleaseEdited(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		testneed.Program(t, "curl", "curl")
		everywhere, here, denied, forgotten := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		u.WriteSettings(`// Réglages
{
	"network": {
		"allowedDomains": [
			"*.example.org:443", // the mirror
		],
	},
	/* keep this */ "approvals": {"policy": "never"},
}
`)
		old.run(u, "allow", everywhere.Name, denied.Name, forgotten.Name)
		old.run(u, "allow", "--project", here.Name)
		old.run(u, "deny", "--project", denied.Name)
		old.run(u, "deny", "*:25")
		old.run(u, "forget", forgotten.Name)
		old.run(u, "mode", "read-only")
		written := u.ReadFile(u.SettingsFile)

		u.Run("config", "check").WantStatus(0)
		u.Run("config", "show").WantStatus(0).
			WantStdout("*.example.org:443", everywhere.Name, here.Name, "*:25", "isolation.mode: read-only", "approvals.policy: never").WantAbsent(forgotten.Name)
		wantSameSettings(t, u, old, 4)
		u.Run(inSandbox(`for host in ` + strings.Join([]string{everywhere.Name, here.Name, denied.Name, forgotten.Name}, " ") + `; do
			curl -fso /dev/null http://$host && echo reached || echo refused; done; touch file || echo read-only`)...).
			WantStatus(0).WantStdout("reached\nreached\nrefused\nrefused\nread-only\n")
		denied.WantUntouched()
		forgotten.WantUntouched()

		elsewhere := u.WithDir(u.Mkdir("~/elsewhere"))
		elsewhere.Run("mode").WantStatus(0).WantStdout("workspace-write")
		elsewhere.Run("explain", here.Name).WantStatus(1)
		elsewhere.Run("explain", denied.Name).WantStatus(0)

		u.Run("allow", "--project", "later.example.org").WantStatus(0)
		u.Run("explain", "later.example.org:80").WantStatus(0)
		u.Run("forget", "--project", "later.example.org").WantStatus(0)
		if diff := cmp.Diff(written, u.ReadFile(u.SettingsFile)); diff != "" || !strings.Contains(written, "// the mirror") {
			t.Errorf("a rule that came and went changed the file:\n%s\n%s", diff, written)
		}
	})
}

func TestEveryKeyThatAReleaseKnew(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		settings, err := os.ReadFile(old.built(everyKey))
		must(t, err)
		u.WriteSettings(string(settings))
		wantSameSettings(t, u, old, 40)
		wantSameSettings(t, u, old, 40, "--profile", "ci")
		wantSameSettings(t, u.WithDir(u.Mkdir("~/elsewhere")), old, 40)
	})
}
