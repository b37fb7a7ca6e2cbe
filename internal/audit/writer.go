package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/egressbox/egressbox/policy"
)

const (
	// Events that may wait for the disk. The upper half is kept for blocks.
	maxQueued = 40000

	flushDelay = 50 * time.Millisecond
	closeGrace = 2 * time.Second
	// The time between summaries doubles from the first of these to the second.
	minSummaryDelay, maxSummaryDelay = time.Second, time.Minute
)

// Options are a writer's optional hooks. Neither is called from [Writer.Record].
type Options struct {
	// Notify gets lines for the user, each at most once.
	Notify func(string)
	// Dropped hears how many more events did not reach the log.
	Dropped func(count int)
	// Stream gets the same lines, even those that the disk refuses.
	Stream *Stream
}

// A Writer appends one run's events to the log. It touches no file until it has an event.
type Writer struct {
	stateDir            string
	options             Options
	maxSize             int64
	warnOnce, shareOnce sync.Once

	flushing      sync.Mutex // held across a write, so that batches stay in order
	spareQueue    []entry
	lines         bytes.Buffer
	unwritten     summaries // what the disk refused
	markersReadAt time.Time

	mu           sync.Mutex // never held across I/O
	queue        []entry
	share        share
	leftOut      summaries
	overShare    bool
	summaryDelay time.Duration
	summaryTimer *time.Timer // nil unless a summary is due
	scheduled    bool
	closed       bool
}

// NewWriter returns a writer for the log in stateDir.
func NewWriter(stateDir string, options Options) *Writer {
	if options.Notify == nil {
		options.Notify = func(string) {}
	}
	return &Writer{
		stateDir: stateDir, options: options, maxSize: maxFileSize,
		share: share{}, leftOut: summaries{}, unwritten: summaries{}, summaryDelay: minSummaryDelay,
	}
}

// Record queues an event. It never waits for the disk.
func (w *Writer) Record(event policy.Event) {
	event.Name = LoggedName(event.Name)
	event.Process = nil // Arguments can hold secrets.
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	line := entry{Version: formatVersion, Event: event}
	fits := hasRoom(len(w.queue), event)
	if fits && w.share.admit(event) {
		w.queue = append(w.queue, line)
	} else {
		w.overShare = w.overShare || fits
		w.leftOut.add(line)
		w.scheduleSummary()
	}
	if !w.scheduled {
		w.scheduled = true
		time.AfterFunc(flushDelay, func() { w.flush(false) })
	}
}

func (w *Writer) scheduleSummary() {
	if w.summaryTimer == nil && !w.closed {
		w.summaryTimer = time.AfterFunc(w.summaryDelay, func() { w.flush(true) })
		w.summaryDelay = min(2*w.summaryDelay, maxSummaryDelay)
	}
}

// Close writes what is queued. It gives up on a disk that does not answer.
func (w *Writer) Close() {
	w.mu.Lock()
	used := len(w.share) > 0
	w.closed = true
	w.mu.Unlock()
	if !used {
		return
	}
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		w.flush(true)
		w.leaveMarkers()
	}()
	select {
	case <-flushed:
	case <-time.After(closeGrace):
		w.warn(errors.New("the disk does not answer"))
	}
}

func (w *Writer) flush(summarise bool) {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	batch, dropped, overShare := w.take(summarise)
	if overShare {
		w.shareOnce.Do(func() {
			w.options.Notify("too many decisions for the audit log to list; the rules still hold, and `egressbox log` counts those that it leaves out")
		})
	}
	if w.options.Stream != nil {
		dropped += w.options.Stream.add(batch)
	}
	// What was refused before has been reported already, and goes first because it is older.
	if len(w.unwritten) > 0 {
		w.write(w.unwritten.take())
	}
	dropped += w.write(batch)
	if len(batch) > 0 && len(w.unwritten) == 0 {
		w.adoptMarkers()
	}
	w.spareQueue = batch[:0]
	if len(w.unwritten) > 0 {
		w.mu.Lock()
		w.scheduleSummary()
		w.mu.Unlock()
	}
	if dropped > 0 && w.options.Dropped != nil {
		w.options.Dropped(dropped)
	}
}

// take empties the queue.
func (w *Writer) take(summarise bool) (batch []entry, dropped int, overShare bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch = w.queue
	w.queue, w.spareQueue, w.scheduled = w.spareQueue, nil, false
	if summarise {
		for _, summary := range w.leftOut.take() {
			batch, dropped = append(batch, summary), dropped+summary.Dropped
		}
		if w.summaryTimer != nil {
			w.summaryTimer.Stop()
			w.summaryTimer = nil
		}
	}
	return batch, dropped, w.overShare
}

// write keeps a summary of the lines that the disk refuses, and returns their number.
func (w *Writer) write(batch []entry) (refused int) {
	if len(batch) == 0 {
		return 0
	}
	written, err := w.append(batch)
	if err != nil {
		w.warn(err)
	}
	for _, line := range batch[written:] {
		w.unwritten.add(line)
	}
	return len(batch) - written
}

func (w *Writer) append(batch []entry) (written int, err error) {
	w.lines.Reset()
	encoder := json.NewEncoder(&w.lines)
	for _, line := range batch {
		if err := encoder.Encode(line.inUTC()); err != nil {
			return 0, err
		}
	}
	return appendLines(w.stateDir, w.lines.Bytes(), w.maxSize)
}

// adoptMarkers moves other runs' markers into the log. Whoever removes a marker has it.
func (w *Writer) adoptMarkers() {
	if time.Since(w.markersReadAt) < maxSummaryDelay {
		return
	}
	w.markersReadAt = time.Now()
	adopted := summaries{}
	for path, summary := range readMarkers(w.stateDir) {
		if os.Remove(path) == nil {
			adopted.add(summary)
		}
	}
	w.write(adopted.take())
}

func (w *Writer) leaveMarkers() {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	uncounted := 0
	for _, summary := range w.unwritten.take() {
		if leaveMarker(w.stateDir, summary) != nil {
			uncounted += summary.Dropped + 1
		}
	}
	if uncounted > 0 {
		w.options.Notify(fmt.Sprintf("decisions that the audit log neither lists nor counts: %d", uncounted))
	}
}

func (w *Writer) warn(cause error) {
	w.warnOnce.Do(func() {
		w.options.Notify(fmt.Sprintf("cannot write the audit log: %v; the rules still hold, but decisions are only counted until that is put right", cause))
	})
}
