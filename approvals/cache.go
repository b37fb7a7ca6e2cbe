package approvals

import "github.com/egressbox/egressbox/policy"

// An answerCache holds the answers that last until the run ends.
type answerCache struct {
	byRule map[string]policy.Verdict
	// approved has the hosts with some port allowed, whose look-ups must pass.
	approved map[policy.Host]policy.Verdict
}

func (c *answerCache) put(host policy.Host, verdict policy.Verdict) {
	c.byRule[verdict.Rule] = verdict
	if verdict.Allows() {
		c.approved[host] = verdict
	}
}

// get prefers an answer about the very port to one about the whole host.
func (c *answerCache) get(target policy.Target) (policy.Verdict, bool) {
	if verdict, known := c.approved[target.Host]; known && target.Port == 0 {
		return verdict, true
	}
	if verdict, known := c.byRule[policy.RuleFor(target).String()]; known {
		return verdict, true
	}
	verdict, known := c.byRule[policy.RuleFor(policy.Target{Host: target.Host}).String()]
	return verdict, known
}
