package runlink

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
)

func TestPresenceIsPushedOnAChangeAlone(t *testing.T) {
	dir := t.TempDir()
	s := startServe(t, dir)
	conn, err := dial(dir, os.Geteuid())
	must(t, err)
	defer conn.Close()
	lines := bufio.NewScanner(conn)
	expect := func(connected bool) {
		t.Helper()
		if !lines.Scan() || lines.Text() != fmt.Sprintf(`{"connected":%v}`, connected) {
			t.Fatalf("got %q, want %v", lines.Text(), connected)
		}
	}
	fmt.Fprintln(conn, `{"hello":{"v":1}}`+"\n"+`{"probe":true}`)
	expect(true)
	for _, connected := range []bool{false, true, false} {
		s.PushPresence()
		s.watched.Store(connected)
		s.PushPresence()
		expect(connected)
	}
}

// A released serve never pushes, and nor does any when a poller's 30 seconds lapse.
func TestProbesFindAChangeThatIsNotPushed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	for _, want := range []bool{true, false, true} {
		s.watched.Store(want)
		testkit.Eventually(t, "the probe's reply", func() bool { return run.Connected() == want })
	}
	must(t, s.Close())
	testkit.Eventually(t, "serve's end to disconnect it", func() bool { return !run.Connected() })
}

// deafConn returns a connection whose other end never reads or writes.
func deafConn() duplexConn {
	out, _ := net.Pipe()
	in, _ := net.Pipe()
	return pipeConn{out, in}
}

func TestWaitsAreBounded(t *testing.T) {
	for _, c := range []struct {
		connect func() (duplexConn, error)
		want    time.Duration
	}{
		{func() (duplexConn, error) { return nil, os.ErrNotExist }, 0},
		{func() (duplexConn, error) { return deafConn(), nil }, stateTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			run, began := newClient(approvals.Sandbox{}, c.connect, nil), time.Now()
			defer run.Close()
			if run.AwaitState(t.Context()); run.Connected() || time.Since(began) != c.want {
				t.Errorf("connected is %v after %s, want false after %s", run.Connected(), time.Since(began), c.want)
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		s, stalled, began := &serve{}, &run{conn: deafConn()}, time.Now()
		defer stalled.conn.Close()
		s.Hub = &Hub{observer: s, runs: map[*run]bool{stalled: true}}
		s.watched.Store(true)
		if s.PushPresence(); time.Since(began) != pushTimeout {
			t.Errorf("a stalled run held serve for %s", time.Since(began))
		}
	})
}

func TestQuestionAskedAsAStallBeginsIsNotAwaitedButStaysListed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, run := startServe(t, dir), startRun(t, dir)
	testkit.Eventually(t, "serve to connect", run.Connected)
	s.stall.Lock()
	returned := make(chan error, 1)
	go func() {
		returned <- run.Present(t.Context(), question("q"), func(approvals.Answer) error { return nil })
	}()
	must(t, next(t, returned))
	s.stall.Unlock()
	must(t, s.Answer(t.Context(), "q", approvals.Reply{Answer: approvals.Once}))
}

func TestJoinInProcess(t *testing.T) {
	s := startServe(t, t.TempDir())
	before := goleak.IgnoreCurrent()
	client := s.Join(approvals.Sandbox{ID: "client"})
	for _, want := range []bool{true, false, true} {
		if s.watched.Store(want); client.Connected() != want {
			t.Errorf("connected is not %v", want)
		}
	}
	present(t, client, question("q"), func(approvals.Answer) error { return nil })
	must(t, s.Answer(t.Context(), "q", approvals.Reply{Answer: approvals.Once}))
	client.Record(block("example.com"))
	client.Close()
	goleak.VerifyNone(t, before)
	s.expect(t, map[string]int{"blocked_total": 1, "sandboxes_active": 0})

	outliving := s.Join(approvals.Sandbox{ID: "outliving"})
	defer outliving.Close()
	must(t, s.Close())
	if client.Connected() || outliving.Connected() {
		t.Error("connected after either end has closed")
	}
}
