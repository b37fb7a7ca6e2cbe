//go:build linux

package shared

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestRulesOfOthersAreListedAndRespected(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary).WithAdminSettings(`{"network": {"strictAllowlist": true,
		"allowedDomains": ["*.corp.test", "git.test:443"], "deniedDomains": ["hr.corp.test"]}}`)
	u.WriteSettings(`{"presets": ["github"], "network": {"strictAllowlist": true,
		"allowedDomains": ["a.corp.test"], "deniedDomains": ["*.old.corp.test"]}}`)
	u.WriteFile(".egressbox/sandbox.json", `{"network": {"deniedDomains": ["repo.corp.test"]}}`)
	r := await(t, u, u.Start("serve", "--listen", "127.0.0.1:0"))

	var listed struct{ Rules []api.Rule }
	must(t, json.Unmarshal([]byte(r.awaitReply("/v1/rules", "rules")), &listed))
	seen := map[string]int{}
	for _, rule := range listed.Rules {
		seen[fmt.Sprintf("%s %s %t", rule.Decision, strings.TrimSuffix(rule.Rule, ":443"), rule.ReadOnly)]++
	}
	for _, want := range []string{"allow a.corp.test false", "deny *.old.corp.test false", "allow *.corp.test true", "deny hr.corp.test true", "allow github.com true"} {
		if seen[want] != 1 {
			t.Errorf("%q is listed %d times in %v", want, seen[want], listed.Rules)
		}
	}

	for _, c := range []struct{ rule, project, refusal string }{
		{"hr.corp.test", "", "deny rule hr.corp.test"},
		{"x.old.corp.test:443", "", "deny rule *.old.corp.test"},
		{"outside.test", "", "strictAllowlist"},
		{"repo.corp.test", u.Project, "deny rule repo.corp.test"},
		{"repo.corp.test", "", ""},
		{"new.corp.test", u.Project, ""},
		{"git.test", "", ""},
	} {
		before := u.ReadFile(u.SettingsFile)
		status, reply := r.call("POST", "/v1/rules", fmt.Sprintf(`{"rule": %q, "decision": "allow", "project": %q}`, c.rule, c.project))
		saved := u.ReadFile(u.SettingsFile) != before
		if c.refusal == "" && (status != http.StatusOK || !saved) ||
			c.refusal != "" && (status != http.StatusConflict || saved || !strings.Contains(reply, c.refusal)) {
			t.Errorf("%+v: %d %s, saved: %t", c, status, reply, saved)
		}
	}
}
