package egress

import (
	"context"
	"sync/atomic"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/policy"
)

// Rules judges by the settings of the moment, and keeps serve's API and its
// shared proxy out of reach whatever they say. It asks nobody.
type Rules struct {
	compiled    atomic.Pointer[policy.Rules]
	gap         atomic.Pointer[broker.Gap] // nil until an edit
	isServePort func(port uint16) bool
}

// NewRules starts with the given rules.
func NewRules(compiled *policy.Rules, isServePort func(port uint16) bool) *Rules {
	rules := &Rules{isServePort: isServePort}
	rules.compiled.Store(compiled)
	return rules
}

// ServePortSource is the source of the verdict that refuses one of serve's ports.
const ServePortSource = "the port of egressbox serve"

var refuseServePort = policy.Verdict{Decision: policy.Blocked, Reason: policy.ReasonDenylist, Source: ServePortSource}

// Check is as in [policy.Decider].
func (r *Rules) Check(target policy.Target) policy.Verdict {
	if target.Host.IsLocalhost() && target.Port != 0 && r.isServePort(target.Port) {
		return refuseServePort
	}
	verdict := r.compiled.Load().Check(target)
	if gap := r.gap.Load(); gap != nil && target.Port != 0 && verdict.Decision != policy.Blocked {
		if blocked, ok := gap.Blocks(target); ok {
			return blocked
		}
	}
	return verdict
}

// CheckAddress is as in [policy.Decider].
func (r *Rules) CheckAddress(target policy.Target, address policy.Address) policy.Verdict {
	if address.IsLocal() && r.isServePort(target.Port) {
		return refuseServePort
	}
	return r.compiled.Load().CheckAddress(target, address)
}

// A decider leaves to the desk what the rules do not decide.
type decider struct {
	*Rules
	desk      *approvals.Desk
	undecided *undecided
	refuse    func(policy.Target) (policy.Verdict, bool)
}

func (d decider) Check(target policy.Target) policy.Verdict {
	if verdict := d.Rules.Check(target); verdict.Decision != policy.Deferred {
		return verdict
	}
	return d.desk.Check(target)
}

func (d decider) Decide(ctx context.Context, target policy.Target) policy.Verdict {
	if verdict := d.Rules.Check(target); verdict.Decision != policy.Deferred {
		return verdict
	}
	defer d.undecided.ask(target.Host)()
	if d.refuse != nil && !d.desk.Check(target).Allows() {
		if verdict, isRefused := d.refuse(target); isRefused {
			return verdict
		}
	}
	answer := d.desk.Decide(ctx, target)
	// A denial written while the question was open wins over the answer.
	if verdict := d.Rules.Check(target); verdict.Decision == policy.Blocked {
		if answer.Reason == policy.ReasonDeclined { // The answer may have been to write it.
			verdict.Approver, verdict.Explanation = answer.Approver, answer.Explanation
		}
		return verdict
	}
	return answer
}
