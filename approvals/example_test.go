package approvals_test

import (
	"context"
	"fmt"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/policy"
)

// webOnly allows HTTPS for the rest of the run, and denies all else.
type webOnly struct{}

func (webOnly) Connected() bool { return true }

func (webOnly) Present(_ context.Context, question approvals.Question, settle approvals.Settle) error {
	fmt.Println("asked about", question.Rule)
	if question.Port == 443 {
		return settle(approvals.Run)
	}
	return settle(approvals.Deny)
}

func Example() {
	desk := approvals.NewDesk(approvals.Options{Approvers: []approvals.Approver{webOnly{}}})
	defer desk.Close()

	for _, text := range []string{"example.com", "example.com", "example.org:22"} {
		target, err := policy.ParseTarget(text, 443)
		if err != nil {
			panic(err)
		}
		verdict := desk.Decide(context.Background(), target)
		fmt.Println(target, verdict.Decision)
	}
	// Output:
	// asked about example.com
	// example.com:443 allowed
	// example.com:443 allowed
	// asked about example.org:22
	// example.org:22 blocked
}
