//go:build linux

package attach_test

import (
	"encoding/json"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAnAnswerIsListedAndWithdrawn(t *testing.T) {
	forEach(t, only(testattach.Connected, testattach.Gateway), func(t *testing.T, r *testattach.Rig) {
		host, hook := withEndlessDownload(t, testnet.NewHost(t).Web()), newWebhook(t, r, "run", "deny", "once")
		r.User.Start("serve", "--listen", "127.0.0.1:0").WaitFor("; sign in at")
		r.Attach("--webhook", hook.url)
		withdraw := func(want approvals.Answer, rule string) {
			var listed []approvals.Remembered
			testkit.Eventually(t, "the answer "+string(want), func() bool {
				var reply struct{ Answers []approvals.Remembered }
				must(t, json.Unmarshal([]byte(r.User.Run("approvals", "answers", "--json").WantStatus(0).Stdout), &reply))
				listed = reply.Answers
				return len(listed) == 1 && listed[0].Answer == want && listed[0].Rule == rule
			})
			r.User.Run("approvals", "withdraw", listed[0].ID).WantStatus(0)
		}
		downloading := r.Client.Start(python(download, host.Name))
		downloading.WaitFor("begun")
		withdraw(approvals.Run, host.Address(9))
		downloading.Wait().WantStdout("Connection reset")
		wantRefused(r.Client, host.Name)
		withdraw(approvals.Deny, host.Name)
		wantReachable(r.Client, host.Name)
	})
}
