package egress

import (
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/audit"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/policy"
)

// A counter takes one sandbox's figures: it is serve, or the run's own metrics.
type counter interface {
	Record(policy.Event)
	Connections(delta int)
	Transferred(sent, received int64)
	Dialed(time.Duration)
	Dropped(count int)
}

// A recorder passes each event and measurement to all who want it.
type recorder struct {
	options  *Options
	log      *audit.Writer
	serve    *runlink.Client
	counters []counter
}

func newRecorder(options *Options) *recorder {
	r := &recorder{options: options, serve: runlink.Join(options.Dirs.State, options.Sandbox)}
	r.counters = []counter{r.serve}
	if options.Metrics != nil {
		r.counters = append(r.counters, options.Metrics)
	}
	r.log = audit.NewWriter(options.Dirs.State, audit.Options{
		Warn: func(err error) { options.Notify(err.Error()) },
		Dropped: func(count int) {
			for _, c := range r.counters {
				c.Dropped(count)
			}
		},
	})
	return r
}

func (r *recorder) record(event policy.Event) {
	event.Run = r.options.Sandbox.ID
	r.log.Record(event)
	for _, c := range r.counters {
		c.Record(event)
	}
	if r.options.Observe != nil {
		r.options.Observe(event)
	}
}

func (r *recorder) Connections(delta int) {
	for _, c := range r.counters {
		c.Connections(delta)
	}
}

func (r *recorder) Transferred(sent, received int64) {
	for _, c := range r.counters {
		c.Transferred(sent, received)
	}
}

func (r *recorder) Dialed(took time.Duration) {
	for _, c := range r.counters {
		c.Dialed(took)
	}
}

func (r *recorder) asked(approvals.Question) {
	if r.options.Metrics != nil {
		r.options.Metrics.Pending(1)
	}
}

func (r *recorder) ended(outcome approvals.Outcome) {
	r.serve.Settled(outcome)
	if r.options.Metrics != nil {
		r.options.Metrics.Pending(-1)
		r.options.Metrics.Settled(string(outcome.Question.Kind), string(outcome.Answer), outcome.Waited)
	}
}

func (r *recorder) close() {
	r.log.Close()
	r.serve.Close()
}
