package api

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/audit"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/policy"
)

const (
	// scrapedName is the file with the time of the last block that a scrape has shown.
	scrapedName = "scraped.v1"
	// firstLookBack stands in for that file.
	firstLookBack = 24 * time.Hour
	// lateLines is how long after an event the log may get it, in a summary.
	lateLines = 70 * time.Second
)

// A backlog is the hub's metrics, with the blocks and unlisted hosts that no scrape of an earlier serve has
// shown. Those from before this one's start are counted from the log alone, and later ones as the runs tell them.
type backlog struct {
	*metrics.Collector
	stateDir string
	notify   func(string)

	reading sync.Mutex
	replay  *audit.Replay // nil before begin and after close
	closing *time.Timer

	mu            sync.Mutex
	start         time.Time // zero once the log has no more to add
	latest, saved time.Time
	started       chan struct{}
}

func newBacklog(collector *metrics.Collector, stateDir string, notify func(string)) *backlog {
	return &backlog{Collector: collector, stateDir: stateDir, notify: notify, started: make(chan struct{})}
}

// begin is for when runs can link: they discard what they have only while they cannot.
func (b *backlog) begin() {
	start := time.Now().Truncate(runlink.Grain).Add(runlink.Grain)
	content, _ := fsutil.ReadSmall(filepath.Join(b.stateDir, scrapedName), 64)
	after, err := time.Parse(time.RFC3339Nano, string(content))
	if err != nil || after.After(start) {
		after = start.Add(-firstLookBack)
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	b.start, b.replay = start, audit.NewReplay(b.stateDir, after, start)
	b.closing = time.AfterFunc(lateLines, func() { b.readLog(); b.close() })
	close(b.started)
	go b.readLog()
}

func (b *backlog) RecordRepeated(event policy.Event, times int) {
	<-b.started
	b.mu.Lock()
	isInLog := audit.IsReplayed(event) && event.Time.Before(b.start)
	b.mu.Unlock()
	if !isInLog {
		b.count(event, times)
	}
}

func (b *backlog) count(event policy.Event, times int) {
	b.Collector.RecordRepeated(event, times)
	b.mu.Lock()
	defer b.mu.Unlock()
	if audit.IsReplayed(event) && event.Time.After(b.latest) {
		b.latest = event.Time
	}
}

func (b *backlog) readLog() {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.replay == nil {
		return
	}
	if err := b.replay.Read(b.count); err != nil {
		if b.notify != nil {
			b.notify("the metrics lack the blocks from before serve started: " + err.Error())
		}
		b.replay.Close()
		b.replay = nil
	}
}

// scraping comes before a scrape, and its result after one that succeeded.
func (b *backlog) scraping() (shown func()) {
	b.readLog()
	b.mu.Lock()
	defer b.mu.Unlock()
	latest := b.latest
	return func() {
		b.reading.Lock() // keeps the writes in order
		defer b.reading.Unlock()
		if !latest.After(b.saved) {
			return
		}
		// After a failure the next serve counts some blocks again, which hides none.
		if fsutil.WriteAtomic(filepath.Join(b.stateDir, scrapedName), latest.UTC().AppendFormat(nil, time.RFC3339Nano), 0o600) == nil {
			b.saved = latest
		}
	}
}

func (b *backlog) close() {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.closing.Stop(); b.replay != nil {
		b.replay.Close()
		b.replay = nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.start = time.Time{} // so that setting the clock back hides nothing
}
