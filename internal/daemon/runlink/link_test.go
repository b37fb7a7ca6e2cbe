package runlink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/metrics"
)

func TestRunIsCountedOnceItHasEnded(t *testing.T) {
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	for range 50000 {
		run.Record(block("example.com"))
	}
	run.Connections(2)
	run.Transferred(10, 20)
	run.Dialed(time.Millisecond)
	run.Dropped(3)
	run.Settled(approvals.Outcome{Question: question("q")})
	run.Close()
	s.expect(t, map[string]int{
		"blocked_total": 50000, "transferred_bytes_total": 30, "dial_seconds": 1, "events_dropped_total": 3,
		"approvals_total": 1, "connections_active": 0, "sandboxes_active": 0,
	})
}

func TestCatchUpWaitsForEndedRunsAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is known to keep what a run sent before it was accepted")
	}
	t.Parallel()
	dir := t.TempDir()
	s := startServe(t, dir)
	firstState(startRun(t, dir))
	s.mu.Lock() // it now neither admits nor counts
	run := startRun(t, dir)
	const names = 200
	for i := range names {
		run.Record(block(fmt.Sprintf("n%d.example.com", i)))
	}
	run.Close()
	s.mu.Unlock()
	s.expect(t, map[string]int{"blocked_total": names, "sandboxes_active": 1})
}

func TestQuestionThatEndedUnlistedIsSettledAndNotUnknown(t *testing.T) {
	dir := t.TempDir()
	s := startServe(t, dir)
	startRun(t, dir).Settled(approvals.Outcome{Question: question("q"), Answer: approvals.Deny})
	if err := s.Answer(t.Context(), "q", approvals.Reply{Answer: approvals.Once}); !errors.Is(err, approvals.ErrSettled) {
		t.Errorf("got %v", err)
	}
}

func TestFirstStateIsRight(t *testing.T) {
	dir := t.TempDir()
	s := startServe(t, dir)
	for i := range 50 {
		s.watched.Store(i%2 == 0)
		run := startRun(t, dir)
		if firstState(run) != s.watched.Load() {
			t.Fatalf("run %d saw the opposite of %v", i, s.watched.Load())
		}
		run.Close()
		if run.Connected() {
			t.Fatal("connected after Close")
		}
	}
}

func TestAbsenceLateStartAndRestart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	run := startRun(t, dir)
	run.Connections(2)
	answers := make(chan approvals.Answer, 1)
	present(t, run, question("q"), func(answer approvals.Answer) error { answers <- answer; return nil })
	if _, err := os.Stat(dir); firstState(run) || err == nil {
		t.Error("without serve, the run is connected or has made files")
	}
	var s *serve
	for range 2 {
		if s != nil {
			must(t, s.Close())
		}
		s = startServe(t, dir)
		if asked := next(t, s.asked); asked.ID != "q" {
			t.Fatalf("listed %+v", asked)
		}
		testkit.Eventually(t, "the new serve to connect", run.Connected)
		s.expect(t, map[string]int{"connections_active": 2, "sandboxes_active": 1, "approvals_pending": 1})
	}
	must(t, s.Answer(t.Context(), "q", approvals.Reply{Answer: approvals.Once}))
	if answer := next(t, answers); answer != approvals.Once {
		t.Errorf("the run got %s", answer)
	}
}

func TestRunThatEndsJustAfterServeStartsIsCounted(t *testing.T) {
	dir := t.TempDir()
	run := startRun(t, dir)
	firstState(run) // it has now found no serve
	s := startServe(t, dir)
	run.Record(block("example.com"))
	run.Close()
	s.expect(t, map[string]int{"blocked_total": 1})
}

func TestStall(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	testkit.Eventually(t, "serve to connect", run.Connected)
	s.stall.Lock()
	leaving := startRun(t, dir)
	if leaving.AwaitState(t.Context()); leaving.Connected() {
		t.Error("a serve that never replied counts as connected")
	}
	testkit.Eventually(t, "the stall to disconnect serve", func() bool { return !run.Connected() })
	leaving.Close()
	const names = 3 * maxQueuedDecisions
	for i := range names {
		run.Record(block(fmt.Sprintf("n%d.example.com", i)))
	}
	run.mu.Lock()
	if held := len(run.batch.decisions); held > maxQueuedDecisions {
		t.Errorf("the run holds %d decisions", held)
	}
	run.mu.Unlock()
	s.stall.Unlock()
	testkit.Eventually(t, "serve to connect again", run.Connected)
	// The second question is sent after all that was queued when the first arrived.
	for _, id := range []string{"first", "second"} {
		present(t, run, question(id), nil)
		next(t, s.asked)
	}
	if counted, dropped := s.total(t, "blocked_total"), s.total(t, "events_dropped_total"); dropped == 0 || counted+dropped != names {
		t.Errorf("%d counted and %d dropped, of %d", counted, dropped, names)
	}
}

func TestCloseGivesUpOnAFullSocket(t *testing.T) {
	dir := t.TempDir()
	s := startServe(t, dir)
	s.mu.Lock()
	defer s.mu.Unlock()
	run, closed := startRun(t, dir), make(chan struct{})
	large := block("example.com")
	large.Detail = strings.Repeat("x", maxMessageSize/2)
	run.Record(large)
	go func() { run.Close(); close(closed) }()
	next(t, closed)
}

func TestAnswerReturnsWhatSettleReturned(t *testing.T) {
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	for i, want := range []error{nil, approvals.ErrSettled, approvals.ErrBadAnswer, approvals.ErrNotSaved} {
		present(t, run, question(fmt.Sprint(i)), func(approvals.Answer) error { return errors.Join(want) })
		if got := s.Answer(t.Context(), next(t, s.asked).ID, approvals.Reply{Answer: approvals.Once}); !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	stale := question("stale")
	stale.ExpiresAt = time.Now().Add(-time.Second)
	present(t, run, stale, nil)
	next(t, s.asked)
	s.listingWait = 0
	for id, want := range map[string]error{"0": approvals.ErrSettled, "stale": approvals.ErrSettled, "1": approvals.ErrBadAnswer, "none": ErrUnknown} {
		if got := s.Answer(t.Context(), id, approvals.Reply{Answer: approvals.Save}); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", id, got, want)
		}
	}
}

func TestAnswerMayOvertakeItsQuestion(t *testing.T) {
	dir := t.TempDir()
	s := startServe(t, dir)
	present(t, startRun(t, dir), question("q"), func(approvals.Answer) error { return nil })
	must(t, s.Answer(t.Context(), "q", approvals.Reply{Answer: approvals.Once}))
}

func TestAnswerIsConfirmedByARunThatEndsOnIt(t *testing.T) {
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	present(t, run, question("q"), func(approvals.Answer) error {
		go run.Close()
		for closed := false; !closed; runtime.Gosched() {
			run.mu.Lock()
			closed = run.closed
			run.mu.Unlock()
		}
		return nil
	})
	must(t, s.Answer(t.Context(), next(t, s.asked).ID, approvals.Reply{Answer: approvals.Once}))
}

func TestUnconfirmedAnswerIsNoSuccess(t *testing.T) {
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	ctx, giveUp := context.WithCancel(t.Context())
	present(t, run, question("q"), func(approvals.Answer) error { giveUp(); <-t.Context().Done(); return nil })
	if err := s.Answer(ctx, next(t, s.asked).ID, approvals.Reply{Answer: approvals.Once}); !errors.Is(err, ErrNoReply) {
		t.Errorf("got %v", err)
	}
}

func TestQuestionsEndWithTheirContextOrTheirRun(t *testing.T) {
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	withdraw := present(t, run, question("withdrawn"), nil)
	present(t, run, question("orphaned"), nil)
	next(t, s.asked)
	next(t, s.asked)
	withdraw()
	first := next(t, s.withdrawn)
	run.abort() // as if it were killed
	if second := next(t, s.withdrawn); first != "withdrawn" || second != "orphaned" || len(s.Questions()) > 0 {
		t.Errorf("withdrew %s and %s", first, second)
	}
}

func TestLongText(t *testing.T) {
	dir := t.TempDir()
	s := startServe(t, dir)
	sandbox := approvals.Sandbox{Command: []string{"echo", strings.Repeat("x", 2*maxMessageSize)}}
	run := Join(dir, sandbox)
	defer run.Close()
	long := question("long")
	long.Sandbox, long.Command = sandbox, strings.Repeat("x", maxMessageSize)
	if run.Present(t.Context(), long, nil) == nil {
		t.Error("a question over the limit was taken")
	}
	long.Command = strings.Repeat("<", 128<<10) // the longest argument on Linux, at six bytes each in JSON
	present(t, run, long, nil)
	if asked := next(t, s.asked); asked.Command != long.Command || len(asked.Sandbox.Command[1]) > maxCommandShown+3 {
		t.Error("the question's command must be whole, and the sandbox's cut short")
	}
}

func TestOpenQuestionsAreCapped(t *testing.T) {
	s, asker := startServe(t, t.TempDir()), &run{greeted: true}
	for i := range maxQuestions + 5 {
		s.handle(asker, message{Question: fmt.Appendf(nil, `{"id": "%d"}`, i)})
	}
	s.expect(t, map[string]int{"approvals_pending": maxQuestions, "events_dropped_total": 5})
}

func TestVeryLongStatePath(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no short alias for a folder")
	}
	dir := filepath.Join(t.TempDir(), strings.Repeat("a", 200), strings.Repeat("b", 200))
	s := startServe(t, dir)
	if info, err := os.Stat(filepath.Join(dir, socketName)); err != nil || info.Mode().Perm() != 0o600 || !firstState(startRun(t, dir)) {
		t.Errorf("the socket: %v, %v", info, err)
	}
	must(t, s.Close())
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("left behind: %v", left)
	}
}

func TestEachEndRefusesAnotherUser(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no user ids")
	}
	me := os.Geteuid()
	for _, expects := range []struct{ serve, run int }{{me, me}, {me + 1, me}, {me, me + 1}} {
		dir := t.TempDir()
		s, run := startServeAs(t, dir, expects.serve), join(dir, approvals.Sandbox{}, expects.run)
		if want := expects.serve == expects.run; firstState(run) != want || (len(s.Sandboxes()) == 1) != want {
			t.Errorf("%+v: linked is not %v", expects, want)
		}
		run.Close()
	}
}

func TestSecondServeAndKilledServe(t *testing.T) {
	dir, address := t.TempDir(), netip.MustParseAddrPort("127.0.0.1:7391")
	first := startServe(t, dir)
	if _, err := ServeAddress(dir); !errors.Is(err, ErrNoServe) {
		t.Errorf("before the announcement: %v", err)
	}
	must(t, first.Announce(address, 0))
	if _, err := Listen(dir, metrics.New(""), first); !errors.Is(err, errRunning) || !firstState(startRun(t, dir)) {
		t.Errorf("a second serve: %v", err)
	}
	if got, err := ServeAddress(dir); err != nil || got != address {
		t.Errorf("announced %v, %v", got, err)
	}
	must(t, os.WriteFile(filepath.Join(dir, announcementName), []byte("{"), 0o600))
	if _, err := ServeAddress(dir); err == nil || errors.Is(err, ErrNoServe) {
		t.Errorf("a damaged announcement passes for none: %v", err)
	}

	must(t, first.Announce(address, 0))
	must(t, errors.Join(first.listener.Close(), first.lock.Close())) // a kill closes these, and removes nothing
	first.closed.Store(true)
	if _, err := ServeAddress(dir); !errors.Is(err, ErrNoServe) || firstState(startRun(t, dir)) {
		t.Errorf("a killed serve counts as running: %v", err)
	}
	startServe(t, dir)
	if !firstState(startRun(t, dir)) {
		t.Error("the stale socket was not replaced")
	}
}

func FuzzHub(f *testing.F) {
	const hello = `{"hello":{"v":1}}` + "\n"
	for _, seed := range []string{
		`{"hello":{"v":2}}`, `{"decision":{}}`, hello + "junk", hello + `{"question":null}`, hello + `{"result":{"serial":1}}`,
		hello + `{"decision":{"via":"dns","decision":"blocked","count":-1}}`, hello + `{"usage":{"sent":-1,"dropped":-1,"dials":[-1]}}`,
		hello + `{"question":{"id":"q"}}` + "\n" + `{"question":{"id":"q"}}` + "\n" + `{"outcome":{"id":"q"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := &serve{asked: make(chan approvals.Question, len(stream)), withdrawn: make(chan string, len(stream))}
		s.Hub = &Hub{metrics: metrics.New(""), observer: s, questions: newQuestionTable()}
		from := &run{}
		receive(bytes.NewReader(stream), func(received message) bool { return s.handle(from, received) })
		if pending := s.total(t, "approvals_pending"); pending != len(s.questions.open) {
			t.Errorf("%d are pending, and %d open", pending, len(s.questions.open))
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	dir := b.TempDir()
	startServe(b, dir)
	run, same := startRun(b, dir), block("example.com")
	for b.Loop() {
		run.Record(same)
	}
}
