package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/egressbox/egressbox/policy"
)

// The limits of one writer. Blocks have an allowance of their own, so that no
// amount of allowed traffic can hide one.
const (
	linesPerSecond = 1000
	burstLines     = 10000
	// The first event for each of this many targets is exempt from the rate.
	maxSeenTargets = 4096
	// Events that may wait for the disk. The upper half is kept for blocks and each target's first event.
	maxQueued = 2 * burstLines

	flushDelay = 50 * time.Millisecond
	closeGrace = 2 * time.Second
)

// Options are a writer's optional hooks. Neither is called from [Writer.Record].
type Options struct {
	// Warn hears of the first failure to write, and of no later one.
	Warn func(error)
	// Dropped hears how many more events did not reach the log.
	Dropped func(count int)
}

// A Writer appends events to the log. It touches no file until it has an event.
type Writer struct {
	stateDir string
	options  Options
	maxSize  int64
	warnOnce sync.Once

	flushing   sync.Mutex // held across a write, so that batches stay in order
	spareQueue []entry
	lines      bytes.Buffer

	mu             sync.Mutex // never held across I/O
	queue          []entry
	seen           map[targetKey]bool
	blocks, others *rate.Limiter
	dropped        int
	lastDropped    policy.Event
	scheduled      bool
	closed         bool
}

type targetKey struct {
	run      string
	target   policy.Target
	decision policy.Decision
}

// NewWriter returns a writer for the log in stateDir.
func NewWriter(stateDir string, options Options) *Writer {
	return &Writer{
		stateDir: stateDir,
		options:  options,
		maxSize:  maxFileSize,
		seen:     map[targetKey]bool{},
		blocks:   rate.NewLimiter(linesPerSecond, burstLines),
		others:   rate.NewLimiter(linesPerSecond, burstLines),
	}
}

// Record queues an event. It never waits for the disk.
func (w *Writer) Record(event policy.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	if w.admit(event) {
		w.queue = append(w.queue, entry{Version: formatVersion, Event: event})
	} else {
		w.dropped++
		w.lastDropped = event
	}
	if !w.scheduled {
		w.scheduled = true
		time.AfterFunc(flushDelay, w.flush)
	}
}

func (w *Writer) admit(event policy.Event) bool {
	if len(w.queue) >= maxQueued {
		return false
	}
	if key := (targetKey{event.Run, event.Target(), event.Decision}); len(w.seen) < maxSeenTargets && !w.seen[key] {
		w.seen[key] = true
		return true
	}
	if event.Decision == policy.Blocked {
		return w.blocks.Allow()
	}
	return len(w.queue) < maxQueued/2 && w.others.Allow()
}

// Close writes what is queued. It gives up on a disk that does not answer.
func (w *Writer) Close() {
	w.mu.Lock()
	used := len(w.seen) > 0
	w.closed = true
	w.mu.Unlock()
	if !used {
		return
	}
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		w.flush()
	}()
	select {
	case <-flushed:
	case <-time.After(closeGrace):
		w.warn(errors.New("the disk does not answer"))
	}
}

func (w *Writer) flush() {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	batch, dropped := w.take()
	if len(batch) == 0 {
		return
	}
	if err := w.write(batch); err != nil {
		dropped += len(batch)
		w.warn(err)
	}
	w.spareQueue = batch[:0]
	if dropped > 0 && w.options.Dropped != nil {
		w.options.Dropped(dropped)
	}
}

// take empties the queue. The last event over the limit is kept after all, to
// carry the count of the others: so every line of the log is a whole event.
func (w *Writer) take() (batch []entry, dropped int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch = w.queue
	if w.dropped > 0 {
		dropped = w.dropped - 1
		batch = append(batch, entry{Version: formatVersion, Event: w.lastDropped, Dropped: dropped})
	}
	w.queue, w.spareQueue, w.dropped, w.scheduled = w.spareQueue, nil, 0, false
	return batch, dropped
}

func (w *Writer) write(batch []entry) error {
	w.lines.Reset()
	encoder := json.NewEncoder(&w.lines)
	for i := range batch {
		batch[i].Time = batch[i].Time.UTC()
		if err := encoder.Encode(&batch[i]); err != nil {
			return err
		}
	}
	return appendLines(w.stateDir, w.lines.Bytes(), w.maxSize)
}

func (w *Writer) warn(cause error) {
	w.warnOnce.Do(func() {
		if w.options.Warn != nil {
			w.options.Warn(fmt.Errorf("cannot write the audit log: %w; the rules still hold, but decisions go unrecorded until that is put right", cause))
		}
	})
}
