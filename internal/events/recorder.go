// Package events passes each decision on to the log, serve, the metrics and any
// other reader, and never makes the decision wait for one of them.
package events

import (
	"io"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/audit"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// A counter takes one sandbox's figures: it is serve, or the run's own metrics.
type counter interface {
	proxy.Meter
	Record(policy.Event)
	Dropped(count int)
}

// Metrics is a run's own collector. As an interface, it spares a Go program Prometheus.
type Metrics interface {
	counter
	Pending(delta int)
	Settled(kind, answer string, waited time.Duration)
}

// Lines is where audit lines go beside the log. Make one with [NewLines], give it to
// every recorder, and call its Flush once they are closed. It keeps lines whole and
// never waits for its reader. A line that finds no room counts as a dropped event.
type Lines = audit.Stream

// NewLines returns the one Lines for out, such as standard output.
func NewLines(out io.Writer) *Lines { return audit.NewStream(out) }

// Options say who hears of one sandbox, or of one client of the shared proxy. Its functions must not wait.
type Options struct {
	// Run and Name are put in each event.
	Run, Name string
	StateDir  string
	// Serve is closed with the recorder.
	Serve  *runlink.Client
	Notify func(string)
	// Peers puts the client's address in each event.
	Peers bool
	// These may be nil.
	Lines   *Lines
	Metrics Metrics
	Observe func(command uint64, event policy.Event, from policy.Origin) proxy.Meter
}

// A Recorder is the sink of an egress, whose interface describes its methods.
type Recorder struct {
	options  Options
	log      *audit.Writer
	counters []counter
}

// NewRecorder touches no file until it has an event.
func NewRecorder(options Options) *Recorder {
	options.Name = audit.LoggedName(options.Name)
	r := &Recorder{options: options, counters: []counter{options.Serve}}
	if options.Metrics != nil {
		r.counters = append(r.counters, options.Metrics)
	}
	r.log = audit.NewWriter(options.StateDir, audit.Options{
		Notify:  options.Notify,
		Stream:  options.Lines,
		Dropped: func(count int) { r.count(func(c counter) { c.Dropped(count) }) },
	})
	return r
}

func (r *Recorder) count(add func(counter)) {
	for _, c := range r.counters {
		add(c)
	}
}

func (r *Recorder) Record(event policy.Event, from policy.Origin) proxy.Meter {
	return r.RecordFor(0, event, from)
}

// RecordFor is Record for an event whose command may be known already. Only Observe hears of the command.
func (r *Recorder) RecordFor(command uint64, event policy.Event, from policy.Origin) proxy.Meter {
	event.Run, event.Name = r.options.Run, r.options.Name
	if r.options.Peers {
		event.Peer = from.Client.Addr()
	}
	r.log.Record(event)
	r.count(func(c counter) { c.Record(event) })
	if r.options.Observe == nil {
		return nil
	}
	return r.options.Observe(command, event, from)
}

// RecordCommand logs an approver's answer about a command. It is not traffic, so nobody else hears of it.
func (r *Recorder) RecordCommand(answer policy.Verdict, detail string) {
	r.log.Record(policy.Event{Time: time.Now(), Run: r.options.Run, Name: r.options.Name, Via: audit.ViaCommand, Verdict: answer, Detail: detail})
}

func (r *Recorder) Notify(line string)        { r.options.Notify(line) }
func (r *Recorder) Connections(delta int)     { r.count(func(c counter) { c.Connections(delta) }) }
func (r *Recorder) Dialed(took time.Duration) { r.count(func(c counter) { c.Dialed(took) }) }

func (r *Recorder) Transferred(sent, received int64) {
	r.count(func(c counter) { c.Transferred(sent, received) })
}

func (r *Recorder) Asked(approvals.Question) {
	if r.options.Metrics != nil {
		r.options.Metrics.Pending(1)
	}
}

func (r *Recorder) Ended(outcome approvals.Outcome) {
	r.options.Serve.Settled(outcome)
	if r.options.Metrics != nil {
		r.options.Metrics.Pending(-1)
		r.options.Metrics.Settled(string(outcome.Question.Kind), string(outcome.Answer), outcome.Waited)
	}
}

// Close returns once the log and serve have every event.
func (r *Recorder) Close() {
	r.log.Close()
	r.options.Serve.Close()
}
