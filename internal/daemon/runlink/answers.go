package runlink

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/egressbox/egressbox/approvals"
)

// maxAnswers is for all runs together. An answer past it is not listed, and counts as dropped.
const maxAnswers = 1 << 16

// ErrNotRemembered is from [Hub.WithdrawAnswer].
var ErrNotRemembered = errors.New("no running sandbox holds such an answer")

// An answerSource is one desk. A gateway's clients that have one name share a link.
type answerSource struct {
	list     func() []approvals.Remembered
	withdraw func(id string) bool
}

// ShareAnswers lets serve list and withdraw the answers that last for the run, until stop is called.
// They are listed afresh whenever a question has been settled.
func (c *Client) ShareAnswers(list func() []approvals.Remembered, withdraw func(id string) bool) (stop func()) {
	source := &answerSource{list, withdraw}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources[source] = true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.sources, source)
		c.answersChanged = true
		wake(c.routine)
	}
}

// takeAnswers needs c.mu. As with questions, it compares with those listed.
func (c *Client) takeAnswers(listed map[string]bool) (messages []message) {
	if !c.answersChanged {
		return nil
	}
	c.answersChanged = false
	gone := maps.Clone(listed)
	for source := range c.sources {
		for _, kept := range source.list() {
			if delete(gone, kept.ID); !listed[kept.ID] {
				listed[kept.ID] = true
				messages = append(messages, message{Remember: &kept})
			}
		}
	}
	for id := range gone {
		delete(listed, id)
		messages = append(messages, message{Forget: id})
	}
	return messages
}

// revoke needs c.mu.
func (c *Client) revoke(asked revocation) {
	sources := slices.Collect(maps.Keys(c.sources))
	c.carryOut(asked.Serial, ErrNotRemembered, func() error {
		if !slices.ContainsFunc(sources, func(source *answerSource) bool { return source.withdraw(asked.ID) }) {
			return ErrNotRemembered
		}
		return nil
	})
}

// remember needs h.mu.
func (h *Hub) remember(from *run, kept approvals.Remembered) {
	if h.forget(from, kept.ID); h.answers >= maxAnswers {
		h.metrics.Dropped(1)
		return
	}
	from.answers[kept.ID] = kept
	h.answers++
}

// forget needs h.mu.
func (h *Hub) forget(from *run, id string) {
	if _, known := from.answers[id]; known {
		delete(from.answers, id)
		h.answers--
	}
}

// Answers returns the answers that last until their runs end, oldest first.
func (h *Hub) Answers() []approvals.Remembered {
	answers := []approvals.Remembered{}
	h.mu.Lock()
	for linked := range h.runs {
		answers = slices.AppendSeq(answers, maps.Values(linked.answers))
	}
	h.mu.Unlock()
	slices.SortFunc(answers, func(a, b approvals.Remembered) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	return answers
}

// WithdrawAnswer returns once the run has forgotten the answer, and closed what it had opened.
func (h *Hub) WithdrawAnswer(ctx context.Context, id string) (approvals.Remembered, error) {
	for _, linked := range h.linkedRuns() {
		h.mu.Lock()
		kept, known := linked.answers[id]
		h.mu.Unlock()
		if known {
			return kept, h.request(ctx, linked, func(serial int) message { return message{Revoke: &revocation{Serial: serial, ID: id}} })
		}
	}
	return approvals.Remembered{}, ErrNotRemembered
}
