package report

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/policy"
)

func pipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

type line struct {
	head
	fields
}

func linesOf(t *testing.T, output io.Reader) (all []line) {
	t.Helper()
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		all = append(all, line{})
		if err := json.Unmarshal(scanner.Bytes(), &all[len(all)-1]); err != nil {
			t.Fatalf("%v: %s", err, scanner.Text())
		}
	}
	return all
}

func TestASlowReaderLearnsWhatItMissedBeforeTheExit(t *testing.T) {
	output, writer := pipe(t)
	feed := (&Files{events: writer}).Feed(func(line string) { t.Error(line) })
	const sent = 2 * int(queue.Routine)
	for range sent {
		feed.Decision(eventOf("a.test:443", policy.Allowed))
	}
	feed.Decision(eventOf("b.test:443", policy.Blocked))
	feed.Exit(0, "")
	feed.Notice("too late")
	all := linesOf(t, output)
	block, dropped, exit := all[len(all)-3], all[len(all)-2], all[len(all)-1]
	if block.Decision != "blocked" || dropped.Type != "dropped" || dropped.Count != sent-(len(all)-3) || exit.Type != "exit" || *exit.Status != 0 {
		t.Errorf("%d lines end in %+v", len(all), all[len(all)-3:])
	}
}

func TestAnOverlongAnswerEndsTheAnswers(t *testing.T) {
	_, writer := pipe(t)
	answers, app := pipe(t)
	warned := make(chan string, 1)
	feed := (&Files{events: writer, answers: answers}).Feed(func(line string) { warned <- line })
	if !feed.Connected() {
		t.Fatal("it is no approver")
	}
	go func() {
		_, _ = app.WriteString(strings.Repeat(" ", maxAnswer) + `{"id": "q", "decision": "run"}` + "\n")
	}()
	_ = feed.Present(context.Background(), approvals.Question{ID: "q"}, func(approvals.Answer) error { t.Error("it was taken"); return nil })
	if line := <-warned; feed.Connected() || !strings.Contains(line, "no more answers") {
		t.Errorf("it warned %q", line)
	}
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{`{"id": "q", "decision": "run"}`, `{"id": "other", "decision": "run"}`, `{"id": "q", "decision": 1}`, `{"id": "q"} {}`, "null", "\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, given []byte) {
		given = given[:min(len(given), maxAnswer)]
		output, writer := pipe(t)
		feed := (&Files{events: writer}).Feed(func(line string) { t.Error(line) })
		isTaken := false
		feed.questions["q"] = func(approvals.Reply) error { isTaken = true; return nil }
		feed.answer(bytes.Clone(given))
		feed.Exit(0, "")
		all := linesOf(t, output)
		if len(all) != 2 || all[0].Type != "answer" || isTaken != (all[0].Error == "") || isTaken && (all[0].ID != "q" || !json.Valid(given)) {
			t.Errorf("taken: %t; the events are %+v", isTaken, all)
		}
	})
}

func TestJSONFilesCannotActOnATerminal(t *testing.T) {
	dir := t.TempDir()
	paths := Paths{Report: filepath.Join(dir, "report"), Events: filepath.Join(dir, "events")}
	files, err := paths.Open(hosttrust.Record{})
	if err != nil {
		t.Fatal(err)
	}
	event, tally := eventOf("example.com:443", policy.Blocked), &Tally{}
	event.Process = &policy.Process{Command: []string{"é\u009b2J"}}
	tally.Observe(event)
	feed := files.Feed(func(line string) { t.Error(line) })
	feed.Decision(event)
	feed.Exit(0, "")
	feed.Queue.Flush(t.Context(), time.Minute)
	if err := files.Write(Report{}.With(tally)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{paths.Report, paths.Events} {
		if content, err := os.ReadFile(path); !strings.Contains(string(content), `"é\u009b2J"`) {
			t.Errorf("%s holds %q: %v", path, content, err)
		}
	}
}
