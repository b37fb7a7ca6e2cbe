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

func parseLines(t *testing.T, text string) (lines []map[string]any) {
	t.Helper()
	for line := range strings.Lines(text) {
		var fields map[string]any
		must(t, json.Unmarshal([]byte(line), &fields))
		lines = append(lines, fields)
	}
	return lines
}

func TestLogThatAReleaseWrote(t *testing.T) {
	forEachRelease(t, func(t *testing.T, u *testnet.User, old release) {
		testneed.Program(t, "curl", "curl")
		allowed, denied, unlisted := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		u.WriteSettings(`{"network": {"allowedDomains": ["` + allowed.Name + `"], "deniedDomains": ["` + denied.Name + `"]}}`)
		old.run(u, inSandbox("curl -fsS https://"+allowed.Name+"; ! curl -fs https://"+denied.Name)...)
		must(t, os.Rename(u.AuditLog, u.AuditLog+".1")) // as a full log is rotated
		old.run(u, inSandbox("curl -fsS --noproxy '*' http://"+allowed.Name+"; ! getent hosts "+unlisted.Name+" && ! curl -fs http://"+unlisted.Name)...)
		stored := parseLines(t, u.ReadFile(u.AuditLog+".1")+u.ReadFile(u.AuditLog))

		kinds := map[[4]any]bool{}
		var blocked []map[string]any
		for _, line := range stored {
			kinds[[4]any{line["via"], line["host"], line["decision"], line["reason"]}] = true
			if line["decision"] == "blocked" {
				blocked = append(blocked, line)
			}
		}
		for _, kind := range [][4]any{
			{"connect", allowed.Name, "allowed", "allowlist"}, {"connect", denied.Name, "blocked", "denylist"},
			{"dns", allowed.Name, "allowed", "allowlist"}, {"dns", unlisted.Name, "blocked", "not_listed"},
			{"http", unlisted.Name, "blocked", "not_listed"},
		} {
			if !kinds[kind] {
				t.Errorf("the release logged no %v, only %v", kind, kinds)
			}
		}
		read := func(flags ...string) []map[string]any {
			return parseLines(t, u.Run(append([]string{"log", "--json"}, flags...)...).WantStatus(0).Stdout)
		}
		if diff := cmp.Diff(stored, read()) + cmp.Diff(blocked, read("--blocked")); diff != "" {
			t.Errorf("-stored +read:\n%s", diff)
		}
		text := u.Run("log").WantStatus(0).WantStdout(allowed.Name+":443", denied.Name+":443", unlisted.Name+":80")
		if strings.Count(text.Stdout, "\n") != len(stored) || text.Stderr != "" {
			t.Errorf("want %d lines and no complaint:\n%s", len(stored), text)
		}
		u.Run("log", "--suggest").WantStatus(0).WantStdout(allowed.Name, unlisted.Name).WantAbsent(denied.Name)
		u.Run("log", "--suggest", "--since", "1h").WantStatus(0).WantStdout(allowed.Name, unlisted.Name).WantStderr("left out " + denied.Name)

		u.Run(inSandbox("curl -fsS http://" + allowed.Name)...).WantStatus(0)
		if all := read(); len(all) != len(stored)+1 || !cmp.Equal(all[:len(stored)], stored) {
			t.Errorf("want the release's %d lines and one more, got %v", len(stored), all)
		}
	})
}
