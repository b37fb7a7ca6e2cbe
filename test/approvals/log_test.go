//go:build linux

package approvals_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func TestLog(t *testing.T) {
	t.Parallel()
	u, listed, wanted, denied := newUser(t), testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	if empty := u.Run("log").WantStatus(0); empty.Stdout != "" {
		t.Errorf("an absent log reads %q", empty.Stdout)
	}
	u.Run("log", "--suggest").WantStatus(125).WantStderr("no run")
	u.Run("log", "--suggest", "--follow").WantStatus(125).WantStderr("--follow")

	follower := u.Start("log", "--follow", "--blocked")
	b := startBox(t, u, "--allow", listed.Name, "--deny", denied.Name)
	needs := proxied + "-u me:hunter2 '" + listed.Name + "/?key=hunter2' && " + proxied + "https://" + wanted.Name
	b.fails(needs)
	contains(t, follower.WaitFor(wanted.Address(443)), "blocked", "connect", "not_listed")
	b.fails(proxied + "'" + denied.Name + "/?key=hunter2'")
	b.succeeds(`echo "id=$EGRESSBOX_RUN"`)
	id := strings.TrimPrefix(b.WaitFor("id="), "id=")
	b.end()
	follower.WaitFor(denied.Name)

	u.Run("log").WantStatus(0).WantStdout(id, listed.Address(80)+"  allowlist", wanted.Name, denied.Name).WantAbsent("hunter2")
	u.Run("log", "--blocked").WantStatus(0).WantStdout(wanted.Name, denied.Name).WantAbsent(listed.Name)
	var got []string
	for line := range strings.Lines(u.Run("log", "--json").WantStatus(0).Stdout) {
		event := decode[struct {
			V int
			policy.Event
		}](t, line)
		if event.V != 1 || event.Run != id || event.Time.IsZero() {
			t.Errorf("a line is %s", line)
		}
		got = append(got, fmt.Sprint(event.Via, " ", event.Target(), " ", event.Decision, " ", event.Reason, " ", event.Rule))
	}
	if want := []string{
		"http " + listed.Address(80) + " allowed allowlist " + listed.Name,
		"connect " + wanted.Address(443) + " blocked not_listed ",
		"http " + denied.Address(80) + " blocked denylist " + denied.Name,
	}; !slices.Equal(got, want) {
		t.Errorf("the log has %q, want %q", got, want)
	}
	info, err := os.Stat(u.AuditLog)
	must(t, err)
	if info.Mode().Perm() != 0o600 || strings.Contains(u.ReadFile(u.AuditLog), "hunter2") {
		t.Errorf("the file has mode %v, and holds:\n%s", info.Mode(), u.ReadFile(u.AuditLog))
	}

	for _, args := range [][]string{{"log", "--suggest"}, {"log", "--suggest", "--json", "--run", id}} {
		suggestion := u.Run(args...).WantStatus(0).WantStderr("left out " + denied.Name)
		if strings.Contains(suggestion.Stdout, denied.Name) {
			t.Errorf("a denied host is suggested:\n%s", suggestion)
		}
		u.WriteSettings(suggestion.Stdout)
		u.Run("run", "--", "sh", "-c", needs).WantStatus(0)
	}
}
