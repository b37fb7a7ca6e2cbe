package audit

import (
	"bytes"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// A Replay reads the blocks and the unlisted hosts of a span of time back from the log.
type Replay struct {
	log           reader
	after, before time.Time
}

// NewReplay leaves out both ends of the span. It opens no file yet.
func NewReplay(stateDir string, after, before time.Time) *Replay {
	blocked, open := []byte(`"`+policy.Blocked+`"`), []byte(`"`+policy.ReasonOpen+`"`)
	wants := func(line []byte) bool { return bytes.Contains(line, blocked) || bytes.Contains(line, open) }
	// A file's time is coarse.
	return &Replay{reader{stateDir: stateDir, since: after.Add(-time.Minute), wants: wants}, after, before}
}

// IsReplayed reports whether an event is of a kind that a [Replay] reads.
func IsReplayed(event policy.Event) bool {
	return event.Via != ViaCommand && (event.Decision == policy.Blocked || event.IsUnlisted())
}

// Read passes on what has reached the log since the last call. The events that a summary only counts have no host.
func (r *Replay) Read(count func(event policy.Event, times int)) error {
	return r.log.read(func(line entry) error {
		if !IsReplayed(line.Event) || !line.Time.After(r.after) || !line.Time.Before(r.before) {
			return nil
		}
		if count(line.Event, 1); line.Dropped > 0 && !line.Since.IsZero() {
			line.Host, line.Tried = policy.Host{}, policy.Host{}
			count(line.Event, line.Dropped)
		}
		return nil
	})
}

// Close closes the files.
func (r *Replay) Close() { r.log.close() }
