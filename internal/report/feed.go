package report

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// maxAnswer bounds a line of --answers.
const maxAnswer = 4096

// A Feed writes --events, and is an [approvals.Approver] for as long as --answers is open.
// No method waits for the reader, and without --events none does anything.
type Feed struct {
	Queue  queue.Queue
	output *os.File
	warn   func(string)
	failed bool // belongs to the queue's goroutine

	hasExited atomic.Bool

	mu        sync.Mutex
	questions map[string]func(approvals.Reply) error
	// deaf is closed once no more answers can come.
	deaf chan struct{}
}

// A head starts each line.
type head struct {
	Version int    `json:"v"`
	Type    string `json:"type"`
}

// Feed starts to read the answers. warn hears of faults in either file.
func (f *Files) Feed(warn func(string)) *Feed {
	feed := &Feed{output: f.events, warn: warn, questions: map[string]func(approvals.Reply) error{}, deaf: make(chan struct{})}
	feed.Queue.Dropped = func(count int) { feed.write("dropped", fields{Count: count}) }
	if f.answers == nil {
		close(feed.deaf)
	} else {
		go feed.readAnswers(f.answers)
	}
	return feed
}

// fields are those of the lines that are neither a decision nor a question.
type fields struct {
	Time     time.Time        `json:"time,omitzero"`
	Run      string           `json:"run,omitempty"`
	Name     string           `json:"name,omitempty"`
	ID       string           `json:"id,omitempty"`
	Decision approvals.Answer `json:"decision,omitempty"`
	Status   *int             `json:"status,omitempty"`
	Text     string           `json:"text,omitempty"`
	Error    string           `json:"error,omitempty"`
	Count    int              `json:"count,omitempty"`
}

func (f *Feed) write(kind string, rest fields) {
	writeLine(f, struct {
		head
		fields
	}{head{formatVersion, kind}, rest})
}

func writeLine[Line any](f *Feed, line Line) {
	if f.failed {
		return
	}
	if err := json.NewEncoder(printable.JSON(f.output)).Encode(line); err != nil {
		f.failed = true
		f.warn("no more events are written: " + err.Error())
	}
}

// IsOn reports whether there is an --events file.
func (f *Feed) IsOn() bool { return f.output != nil }

func (f *Feed) add(priority queue.Priority, write func()) {
	if f.IsOn() && !f.hasExited.Load() {
		f.Queue.Add(priority, write)
	}
}

func (f *Feed) tell(kind string, rest fields) {
	rest.Time = time.Now()
	f.add(queue.Notice, func() { f.write(kind, rest) })
}

// Started says that the sandbox takes commands.
func (f *Feed) Started(run, name string) { f.tell("started", fields{Run: run, Name: name}) }

// Notice passes on a line for the user.
func (f *Feed) Notice(line string) { f.tell("notice", fields{Text: printable.Line(line)}) }

// Dropped says that events were lost before they came here.
func (f *Feed) Dropped(count int) { f.tell("dropped", fields{Count: count}) }

// Exit is the last line, whatever is told later. It has room where notices have none.
func (f *Feed) Exit(status int, why string) {
	last := fields{Time: time.Now(), Status: &status, Error: why}
	f.add(2*queue.Notice, func() {
		if count := f.Queue.Close(); count > 0 {
			f.write("dropped", fields{Count: count})
		}
		f.write("exit", last)
		f.output.Close()
	})
	f.hasExited.Store(true)
}

// Decision passes on an event.
func (f *Feed) Decision(event policy.Event) {
	f.add(events.PriorityOf(event), func() {
		writeLine(f, struct {
			head
			policy.Event
		}{head{formatVersion, "decision"}, event})
	})
}

// Connected is false for a reader that only listens.
func (f *Feed) Connected() bool {
	select {
	case <-f.deaf:
		return false
	default:
		return true
	}
}

// Present is Ask for a bare answer.
func (f *Feed) Present(ctx context.Context, question approvals.Question, settle approvals.Settle) error {
	return f.Ask(ctx, question, settle.Reply)
}

// Ask lists the question until ctx ends.
func (f *Feed) Ask(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) error {
	f.mu.Lock()
	f.questions[question.ID] = settle
	f.mu.Unlock()
	f.add(queue.Notice, func() {
		writeLine(f, struct {
			head
			approvals.Question
		}{head{formatVersion, "question"}, question})
	})
	withdraw := func() {
		f.mu.Lock()
		delete(f.questions, question.ID)
		f.mu.Unlock()
		f.tell("closed", fields{ID: question.ID})
	}
	select {
	case <-ctx.Done():
		withdraw()
	case <-f.deaf:
		context.AfterFunc(ctx, withdraw)
	}
	return nil
}

func (f *Feed) readAnswers(input *os.File) {
	defer close(f.deaf)
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, maxAnswer)
	for lines.Scan() {
		if strings.TrimSpace(lines.Text()) != "" {
			f.answer(lines.Bytes())
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		f.warn(fmt.Sprintf("no more answers are read, because a line was over %d bytes", maxAnswer))
	} else if err != nil {
		f.warn("no more answers are read: " + err.Error())
	}
}

func (f *Feed) answer(line []byte) {
	var given struct {
		ID string `json:"id"`
		approvals.Reply
	}
	err := json.Unmarshal(line, &given)
	f.mu.Lock()
	settle := f.questions[given.ID]
	f.mu.Unlock()
	switch {
	case err != nil || given.ID == "":
		err = errors.New(`an answer is one line of the form {"id": "…", "decision": "once"}`)
	case settle == nil:
		err = errors.New("there is no such open question")
	default:
		err = settle(given.Via("answers"))
	}
	result := fields{ID: given.ID, Decision: given.Answer}
	if err != nil {
		result.Error = err.Error()
	}
	f.tell("answer", result)
}
