//go:build linux

package forge_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestGitShowsTheReasonAndTheLogWhoApproved(t *testing.T) {
	t.Parallel()
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, "")
	var asked atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			fmt.Fprint(w, `{"decision": "deny", "reason": "Use an\nagent/ branch"}`)
		} else {
			fmt.Fprint(w, `{"decision": "once", "approver": "on-call"}`)
		}
	}))
	defer hook.Close()
	b.hook = hook.URL
	result, _ := b.run("", clone("https://github.com/acme/app")+"fails git push origin HEAD:topic; git push origin HEAD:agent/topic")
	result.WantStdout(`[remote rejected] HEAD -> topic (egressbox policy: push on acme/app was declined. The approver said: "Use an agent/ branch")`)
	b.wantRef("acme/app", "topic", false)
	b.wantRef("acme/app", "agent/topic", true)
	wantText(t, b.ReadFile(b.AuditLog), `"approver":"webhook:on-call","detail":"push on acme/app was approved"`)
}
