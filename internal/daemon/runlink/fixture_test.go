package runlink

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve is a hub that is its own observer.
type serve struct {
	*Hub
	watched   atomic.Bool
	stall     sync.Mutex // while it is held, the hub reads nothing past a probe
	asked     chan approvals.Question
	withdrawn chan string
}

func (s *serve) Connected() bool {
	s.stall.Lock()
	defer s.stall.Unlock()
	return s.watched.Load()
}

func (s *serve) Decided(approvals.Sandbox, Decision) {}
func (s *serve) Judged(approvals.Sandbox, Command)   {}
func (s *serve) Settled(Outcome)                     {}
func (s *serve) Asked(q approvals.Question)          { s.asked <- q }
func (s *serve) Withdrawn(id string)                 { s.withdrawn <- id }

func startServe(t testing.TB, dir string) *serve { return startServeAs(t, dir, os.Geteuid()) }

func startServeAs(t testing.TB, dir string, uid int) *serve {
	t.Helper()
	s := &serve{asked: make(chan approvals.Question, 2*maxQuestions), withdrawn: make(chan string, 2*maxQuestions)}
	s.watched.Store(true)
	var err error
	s.Hub, err = listenAs(dir, metrics.New(""), s, uid)
	must(t, err)
	s.listingWait = time.Minute
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// total adds up a metric's series, or a histogram's observations.
func (s *serve) total(t *testing.T, name string) (sum int) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metrics.(*metrics.Collector))
	families, err := registry.Gather()
	must(t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if strings.TrimPrefix(family.GetName(), "egressbox_") == name {
				sum += int(series.GetCounter().GetValue()+series.GetGauge().GetValue()) + int(series.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (s *serve) expect(t *testing.T, want map[string]int) {
	t.Helper()
	s.CatchUp(t.Context())
	for name, value := range want {
		if got := s.total(t, name); got != value {
			t.Errorf("%s is %d, want %d", name, got, value)
		}
	}
}

func startRun(t testing.TB, dir string) *Client {
	run := Join(dir, approvals.Sandbox{ID: "r1", Command: []string{"make"}})
	t.Cleanup(run.Close)
	return run
}

// firstState has no time limit, unlike AwaitState, so a busy machine cannot change its result.
func firstState(run *Client) (connected bool) {
	<-run.stateKnown
	return run.Connected()
}

func block(name string) policy.Event {
	host, _ := policy.ParseHost(name)
	return policy.Event{Time: time.Now(), Via: policy.ViaDNS, Host: host, Verdict: policy.Block(policy.ReasonNotListed)}
}

func question(id string) approvals.Question {
	return approvals.Question{ID: id, Kind: approvals.KindCommand, Command: "make", ExpiresAt: time.Now().Add(time.Hour)}
}

func present(t *testing.T, run *Client, asked approvals.Question, settle approvals.Settle) (withdraw func()) {
	ctx, withdraw := context.WithCancel(t.Context())
	go func() {
		if err := run.Present(ctx, asked, settle); err != nil {
			t.Error(err)
		}
	}()
	return withdraw
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came")
	}
	return value
}
