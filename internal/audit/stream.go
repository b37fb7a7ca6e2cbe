package audit

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// pipeAtom is the most that Linux writes to a pipe without letting another writer in.
const pipeAtom = 4096

// A Stream copies the lines of any number of [Writer]s to a reader that may stall.
// What does not fit meanwhile is summarised, as in the log.
type Stream struct {
	out io.Writer

	mu      sync.Mutex
	queue   []entry
	leftOut summaries
	idle    chan struct{} // closed by the goroutine as it ends; nil while there is none
	broken  bool
}

// NewStream returns a stream that writes only whole lines to out, from one goroutine at a time.
func NewStream(out io.Writer) *Stream { return &Stream{out: out, leftOut: summaries{}} }

// hasRoom reports whether a queue of that length takes the event.
func hasRoom(queued int, event policy.Event) bool {
	return queued < maxQueued/2 || queued < maxQueued && event.Decision == policy.Blocked
}

// add never waits. It returns how many lines found no room.
func (s *Stream) add(batch []entry) (dropped int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken {
		return len(batch)
	}
	for _, line := range batch {
		if hasRoom(len(s.queue), line.Event) {
			s.queue = append(s.queue, line)
		} else {
			s.leftOut.add(line)
			dropped++
		}
	}
	if s.idle == nil && len(batch) > 0 {
		s.idle = make(chan struct{})
		go func() {
			for batch := s.take(nil); batch != nil; {
				batch = s.take(s.write(batch))
			}
		}()
	}
	return dropped
}

// take returns nil when the goroutine is to end.
func (s *Stream) take(lastWrite error) (batch []entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch, s.queue, s.broken = slices.Concat(s.queue, s.leftOut.take()), nil, lastWrite != nil
	if len(batch) == 0 || s.broken {
		close(s.idle)
		s.idle = nil
		return nil
	}
	return batch
}

func (s *Stream) write(batch []entry) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(printable.JSON(&lines))
	for _, line := range batch {
		whole := lines.Len()
		if err := encoder.Encode(line.inUTC()); err != nil {
			return err
		}
		if lines.Len() > pipeAtom && whole > 0 {
			if _, err := s.out.Write(lines.Next(whole)); err != nil {
				return err
			}
		}
	}
	_, err := lines.WriteTo(s.out)
	return err
}

// Flush is for after the writers are closed. It gives up on a reader that has stalled. A nil Stream has nothing to flush.
func (s *Stream) Flush() {
	if s == nil {
		return
	}
	s.mu.Lock()
	idle := s.idle
	s.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(closeGrace):
		}
	}
}
