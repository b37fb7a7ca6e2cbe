package runlink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/egressbox/egressbox/approvals"
)

// The hub's limits over all runs. A question past them is not listed, and counts as dropped.
const (
	maxQuestions     = 4096
	maxQuestionBytes = 32 << 20
	// This many ended questions can be told from ones that never were.
	maxRemembered = 4096
)

// A webhook's receiver may answer through the API before the question has got here.
const listingTimeout = 2 * time.Second

// Errors from [Hub.Answer], beside those of an [approvals.Settle].
var (
	ErrUnknown = errors.New("there is no such question")
	ErrNoReply = errors.New("the run did not confirm the answer; it may be suspended, or have ended")
)

type questionTable struct {
	open       map[string]listedQuestion
	bytes      int
	ended      map[string]bool
	endedOrder []string
	changed    chan struct{} // closed and replaced when an id becomes known
}

type listedQuestion struct {
	approvals.Question
	asker *run
	size  int
}

func newQuestionTable() questionTable {
	return questionTable{open: map[string]listedQuestion{}, ended: map[string]bool{}, changed: make(chan struct{})}
}

func (t *questionTable) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *questionTable) noteEnded(id string) {
	if t.ended[id] {
		return
	}
	t.ended[id] = true
	if t.endedOrder = append(t.endedOrder, id); len(t.endedOrder) > maxRemembered {
		delete(t.ended, t.endedOrder[0])
		t.endedOrder = t.endedOrder[1:]
	}
	t.notify()
}

// list needs h.mu.
func (h *Hub) list(asker *run, encoded json.RawMessage) {
	table := &h.questions
	var question approvals.Question
	if json.Unmarshal(encoded, &question) != nil || len(table.open) >= maxQuestions || table.bytes+len(encoded) > maxQuestionBytes {
		h.metrics.Dropped(1)
		return
	}
	// A run that has linked afresh takes its questions over from its old connection.
	h.withdraw(table.open[question.ID].asker, question.ID)
	table.open[question.ID] = listedQuestion{Question: question, asker: asker, size: len(encoded)}
	table.bytes += len(encoded)
	table.notify()
	h.metrics.Pending(1)
	h.observer.Asked(question)
}

// withdraw needs h.mu.
func (h *Hub) withdraw(asker *run, id string) {
	table := &h.questions
	question, open := table.open[id]
	if !open || question.asker != asker {
		return
	}
	delete(table.open, id)
	table.bytes -= question.size
	table.noteEnded(id)
	h.metrics.Pending(-1)
	h.observer.Withdrawn(id)
}

// Questions returns the open questions, the first to expire first.
func (h *Hub) Questions() []approvals.Question {
	questions := []approvals.Question{}
	h.mu.Lock()
	for _, listed := range h.questions.open {
		if !listed.expired() {
			questions = append(questions, listed.Question)
		}
	}
	h.mu.Unlock()
	slices.SortFunc(questions, func(a, b approvals.Question) int {
		return cmp.Or(a.ExpiresAt.Compare(b.ExpiresAt), cmp.Compare(a.ID, b.ID))
	})
	return questions
}

// expired matters for a run that is suspended, and so cannot withdraw its questions.
func (q listedQuestion) expired() bool { return time.Now().After(q.ExpiresAt) }

// Answer settles a question in the run that asked it, and returns what that returned.
func (h *Hub) Answer(ctx context.Context, id string, given approvals.Reply) error {
	h.awaitListing(id)
	asker, err := h.askerOf(id, given.Answer)
	if err != nil {
		return err
	}
	err = h.request(ctx, asker, func(serial int) message {
		return message{Answer: &answer{Serial: serial, ID: id, Answer: given.Answer, Reason: given.Reason, Approver: given.Approver}}
	})
	if err == nil || errors.Is(err, approvals.ErrNotSaved) {
		// The run will withdraw it too, but the very next list must not hold it.
		h.mu.Lock()
		defer h.mu.Unlock()
		h.withdraw(asker, id)
	}
	return err
}

func (h *Hub) awaitListing(id string) {
	listingWait := time.After(h.listingWait)
	for {
		h.mu.Lock()
		_, open := h.questions.open[id]
		known, changed := open || h.questions.ended[id], h.questions.changed
		h.mu.Unlock()
		if known {
			return
		}
		select {
		case <-changed:
		case <-listingWait:
			return
		}
	}
}

func (h *Hub) askerOf(id string, given approvals.Answer) (*run, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	question, open := h.questions.open[id]
	switch {
	case !open && !h.questions.ended[id]:
		return nil, ErrUnknown
	case !open || question.expired():
		return nil, approvals.ErrSettled
	case !question.Accepts(given):
		return nil, approvals.ErrBadAnswer
	}
	return question.asker, nil
}

// request sends a run a message that has a serial, and returns its result.
func (h *Hub) request(ctx context.Context, to *run, numbered func(serial int) message) error {
	done := make(chan error, 1)
	h.mu.Lock()
	to.serial++
	serial := to.serial
	to.waiting[serial] = done
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(to.waiting, serial)
	}()
	if to.send(numbered(serial)) != nil {
		return ErrNoReply
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	case <-to.gone:
	}
	if len(done) == 0 {
		return ErrNoReply
	}
	return <-done
}
