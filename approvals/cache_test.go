package approvals

import (
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestALookUpPassesUntilItsLastPortIsWithdrawn(t *testing.T) {
	withDesk(t, func(f fixture) {
		for _, port := range []string{"22", "25"} {
			verdict := f.connect("a.test:" + port)
			f.answer(Run)
			if got := <-verdict; got.Approver != "go" {
				f.Errorf("the approver is %q", got.Approver)
			}
		}
		for _, kept := range f.desk.Remembered() {
			if !f.desk.Check(target("a.test")).Allows() || !f.desk.Check(target(kept.Rule)).Allows() {
				f.Errorf("%s went with another answer", kept.Rule)
			}
			if !f.desk.Withdraw(kept.ID) || f.desk.Withdraw(kept.ID) || f.desk.Check(target(kept.Rule)).Decision != policy.Deferred {
				f.Errorf("%s was not withdrawn just once", kept.Rule)
			}
		}
		want(f, f.desk.Check(target("a.test")), "deferred/not_listed/")
	})
}
