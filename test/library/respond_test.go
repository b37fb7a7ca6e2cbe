//go:build linux

package library_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestRespondGivesAReasonAndAName(t *testing.T) {
	u, denied, allowed := asUser(t), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	box := start(t, egressbox.Config{Respond: func(_ context.Context, question egressbox.Question) egressbox.Reply {
		if question.Rule == allowed.Name {
			return egressbox.Reply{Answer: approvals.Once}
		}
		return egressbox.Reply{Answer: approvals.Deny, Reason: "Not today", Approver: "policy"}
	}})
	output, err := box.Command(t.Context(), "curl", "-sS", denied.Name, allowed.Name).Output()
	if err != nil || !strings.Contains(string(output), `said: "Not today"`) || !strings.Contains(string(output), testnet.Greeting) {
		t.Errorf("got %v and %s", err, output)
	}
	if err := box.Shell(t.Context(), "git reset --hard").Run(); !errors.Is(err, egressbox.ErrRefused) || !strings.Contains(fmt.Sprint(err), "Not today") {
		t.Errorf("got %v", err)
	}
	denied.WantUntouched()
	must(t, box.Close())
	if log := u.ReadFile(u.AuditLog); !strings.Contains(log, `"approver":"go:policy"`) || !strings.Contains(log, `"approver":"go"`) {
		t.Errorf("the log is:\n%s", log)
	}
}
