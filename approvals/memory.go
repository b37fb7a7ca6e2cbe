package approvals

import "github.com/egressbox/egressbox/policy"

// memory holds the answers that last until the run ends. The zero value is empty.
type memory struct {
	byRule map[string]policy.Verdict
	// approved has the hosts with some port allowed, whose look-ups must pass.
	approved map[policy.Host]policy.Verdict
}

func (m *memory) size() int { return len(m.byRule) }

func (m *memory) keep(host policy.Host, verdict policy.Verdict) {
	if m.byRule == nil {
		m.byRule, m.approved = map[string]policy.Verdict{}, map[policy.Host]policy.Verdict{}
	}
	m.byRule[verdict.Rule] = verdict
	if verdict.Allows() {
		m.approved[host] = verdict
	}
}

// recall prefers an answer about the very port to one about the whole host.
func (m *memory) recall(target policy.Target) (policy.Verdict, bool) {
	if verdict, known := m.approved[target.Host]; known && target.Port == 0 {
		return verdict, true
	}
	if verdict, known := m.byRule[policy.RuleFor(target).String()]; known {
		return verdict, true
	}
	verdict, known := m.byRule[policy.RuleFor(policy.Target{Host: target.Host}).String()]
	return verdict, known
}
