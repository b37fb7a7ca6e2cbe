// Package metrics turns egressbox's events into Prometheus metrics.
//
//	collector := metrics.New(version)
//	prometheus.MustRegister(collector)
//	p := proxy.New(proxy.Options{Decider: rules, Report: collector.Record, Meter: collector})
//
// For the whole job of running a command, see [github.com/egressbox/egressbox].
//
// Every label comes from a closed set, except the domain, which is a
// parsed host and is capped. No sandbox can make the series grow without bound.
package metrics

import (
	"cmp"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/egressbox/egressbox/policy"
)

// A Collector holds the metrics, for a registry of the caller's. Its methods
// are safe for concurrent use. It can serve as a proxy's meter.
type Collector struct {
	all []prometheus.Collector

	blocked        *blockedDomains
	unlisted       *unlistedDomains
	requests       map[request]prometheus.Counter
	approvals      map[approval]prometheus.Counter
	sent, received prometheus.Counter
	dropped        prometheus.Counter
	reloads        map[bool]prometheus.Counter // by success

	pending, connections, sandboxes, stale prometheus.Gauge
	approvalWait, dial                     prometheus.Histogram
}

type request struct {
	via      policy.Via
	decision policy.Decision
}

type approval struct{ kind, decision string }

const unanswered = "unanswered"

// New returns a collector whose egressbox_build_info carries version. Every
// series but a named domain's starts at zero, so that rate() sees its first rise.
func New(version string) *Collector {
	c := &Collector{requests: map[request]prometheus.Counter{}, approvals: map[approval]prometheus.Counter{}}

	blockTimes := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: "egressbox", Name: "last_block_timestamp_seconds", Help: "When egressbox_blocked_total last rose.",
	}, []string{"domain", "reason"})
	c.all = append(c.all, blockTimes)
	c.blocked = newBlockedDomains(c.counters("blocked_total", "Refused connections, requests, look-ups and datagrams.", "domain", "reason"), blockTimes)
	c.unlisted = newUnlistedDomains(c.counters("unlisted_total", "Connections, requests and look-ups that only the open network allowed.", "domain"))

	requests := c.counters("requests_total", "Decisions on connections, requests, look-ups and datagrams.", "via", "decision")
	for _, via := range []policy.Via{policy.ViaHTTP, policy.ViaConnect, policy.ViaSOCKS, policy.ViaTransparent, policy.ViaDNS, policy.ViaUDP} {
		for _, decision := range []policy.Decision{policy.Allowed, policy.Blocked, policy.Deferred} {
			c.requests[request{via, decision}] = requests.WithLabelValues(string(via), string(decision))
		}
	}

	approvals := c.counters("approvals_total", "Questions that have ended.", "kind", "decision")
	for kind, decisions := range map[string][]string{
		"network": {"once", "run", "save", "save-project", "deny", "save-deny", unanswered},
		"command": {"once", "deny", unanswered},
		"action":  {"once", "deny", unanswered},
	} {
		for _, decision := range decisions {
			c.approvals[approval{kind, decision}] = approvals.WithLabelValues(kind, decision)
		}
	}

	transferred := c.counters("transferred_bytes_total", "Bytes that sandboxes sent and received.", "direction")
	c.sent, c.received = transferred.WithLabelValues("sent"), transferred.WithLabelValues("received")
	c.dropped = c.counters("events_dropped_total", "Events that missed the audit log or these metrics.").WithLabelValues()

	reloads := c.counters("reloads_total", "Attempts to put edited settings or tokens in force.", "result")
	c.reloads = map[bool]prometheus.Counter{true: reloads.WithLabelValues("ok"), false: reloads.WithLabelValues("failed")}
	c.stale = c.gauge("settings_stale", "1 while the last reload has failed, so that older rules are in force.", nil)

	c.pending = c.gauge("approvals_pending", "Questions that wait for an answer.", nil)
	c.connections = c.gauge("connections_active", "Open connections from sandboxes.", nil)
	c.sandboxes = c.gauge("sandboxes_active", "Running sandboxes.", nil)
	c.gauge("build_info", "Always 1; the labels name the build.", prometheus.Labels{"version": version, "goversion": runtime.Version()}).Set(1)

	c.approvalWait = c.histogram("approval_wait_seconds", "Time from a question to its end.", .1, .5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300)
	c.dial = c.histogram("dial_seconds", "Time to connect to an allowed host.", .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10)
	return c
}

func (c *Collector) counters(name, help string, labels ...string) *prometheus.CounterVec {
	counters := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "egressbox", Name: name, Help: help}, labels)
	c.all = append(c.all, counters)
	return counters
}

func (c *Collector) gauge(name, help string, labels prometheus.Labels) prometheus.Gauge {
	gauge := prometheus.NewGauge(prometheus.GaugeOpts{Namespace: "egressbox", Name: name, Help: help, ConstLabels: labels})
	c.all = append(c.all, gauge)
	return gauge
}

func (c *Collector) histogram(name, help string, buckets ...float64) prometheus.Histogram {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Namespace: "egressbox", Name: name, Help: help, Buckets: buckets})
	c.all = append(c.all, histogram)
	return histogram
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, part := range c.all {
		part.Describe(out)
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	for _, part := range c.all {
		part.Collect(out)
	}
}

// Record counts a decision. One with an unknown Via or Decision counts as dropped.
func (c *Collector) Record(event policy.Event) { c.RecordRepeated(event, 1) }

// RecordRepeated counts a decision that was taken several times.
func (c *Collector) RecordRepeated(event policy.Event, times int) {
	requests, known := c.requests[request{event.Via, event.Decision}]
	if !known || times <= 0 {
		c.Dropped(times)
		return
	}
	requests.Add(float64(times))
	if event.Decision == policy.Blocked {
		c.blocked.add(event.Wanted().Host, event.Reason, times)
	} else if event.IsUnlisted() {
		c.unlisted.add(event.Host, times)
	}
}

// Connections changes the number of open connections.
func (c *Collector) Connections(delta int) { c.connections.Add(float64(delta)) }

// Transferred counts bytes from and to a sandbox.
func (c *Collector) Transferred(sent, received int64) {
	c.sent.Add(float64(max(sent, 0)))
	c.received.Add(float64(max(received, 0)))
}

// Dialed records how long it took to connect to a host.
func (c *Collector) Dialed(took time.Duration) { c.dial.Observe(took.Seconds()) }

// Sandboxes changes the number of running sandboxes.
func (c *Collector) Sandboxes(delta int) { c.sandboxes.Add(float64(delta)) }

// Pending changes the number of open questions.
func (c *Collector) Pending(delta int) { c.pending.Add(float64(delta)) }

// Settled counts a question that has ended. The kind and the answer are those of
// package approvals, with an empty answer for none; any others count as dropped.
func (c *Collector) Settled(kind, answer string, waited time.Duration) {
	counter, known := c.approvals[approval{kind, cmp.Or(answer, unanswered)}]
	if !known {
		c.Dropped(1)
		return
	}
	counter.Inc()
	c.approvalWait.Observe(waited.Seconds())
}

// Dropped counts events that were lost on their way to the audit log or to c.
func (c *Collector) Dropped(count int) { c.dropped.Add(float64(max(count, 0))) }

// Reloaded counts an attempt to put edited settings in force.
func (c *Collector) Reloaded(succeeded bool) {
	c.reloads[succeeded].Inc()
	if succeeded {
		c.stale.Set(0)
	} else {
		c.stale.Set(1)
	}
}
