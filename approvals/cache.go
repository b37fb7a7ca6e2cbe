package approvals

import (
	"slices"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// Remembered is an answer that lasts until the run ends.
type Remembered struct {
	// ID is that of the question.
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Reply has the answer Run or Deny. One that could not be saved has become one of those.
	Reply
	Time time.Time `json:"time"`
	// Run and Name are the sandbox's id and name.
	Run  string `json:"run"`
	Name string `json:"name,omitempty"`
}

// Remembered returns the answers that last until the run ends, in no order.
func (d *Desk) Remembered() []Remembered {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all []Remembered
	for _, kept := range d.cache.byRule {
		reply := Reply{Answer: Deny, Reason: kept.Explanation, Approver: kept.Approver}
		if kept.Allows() {
			reply.Answer = Run
		}
		all = append(all, Remembered{ID: kept.id, Rule: kept.Rule, Reply: reply, Time: kept.time, Run: d.options.Sandbox.ID, Name: d.options.Sandbox.Name})
	}
	return all
}

// Withdraw forgets the remembered answer with that id, and reports whether there was one.
// The next connection asks again. It is for the caller to end those that are open.
func (d *Desk) Withdraw(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, kept := range d.cache.byRule {
		if kept.id == id {
			d.cache.remove(kept)
			return true
		}
	}
	return false
}

// An answerCache holds the answers that last until the run ends.
type answerCache struct {
	byRule map[string]cachedAnswer
	// approved has the rules that allow some port of a host, whose look-ups must pass.
	approved map[policy.Host][]string
}

type cachedAnswer struct {
	policy.Verdict
	id   string
	host policy.Host
	time time.Time
}

func (c *answerCache) put(question Question, verdict policy.Verdict) {
	if old, known := c.byRule[verdict.Rule]; known {
		c.remove(old)
	}
	c.byRule[verdict.Rule] = cachedAnswer{Verdict: verdict, id: question.ID, host: question.Host, time: time.Now().UTC()}
	if verdict.Allows() {
		c.approved[question.Host] = append(c.approved[question.Host], verdict.Rule)
	}
}

func (c *answerCache) remove(kept cachedAnswer) {
	delete(c.byRule, kept.Rule)
	c.approved[kept.host] = slices.DeleteFunc(c.approved[kept.host], func(rule string) bool { return rule == kept.Rule })
	if len(c.approved[kept.host]) == 0 {
		delete(c.approved, kept.host)
	}
}

// get prefers an answer about the very port to one about the whole host.
func (c *answerCache) get(target policy.Target) (policy.Verdict, bool) {
	if rules := c.approved[target.Host]; len(rules) > 0 && target.Port == 0 {
		return c.byRule[rules[len(rules)-1]].Verdict, true
	}
	if kept, known := c.byRule[policy.RuleFor(target).String()]; known {
		return kept.Verdict, true
	}
	kept, known := c.byRule[policy.RuleFor(policy.Target{Host: target.Host}).String()]
	return kept.Verdict, known
}
