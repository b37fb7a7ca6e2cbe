// Package notice tells the user of a listener's faults, without letting a
// client flood the terminal or write escapes to it.
package notice

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
)

const (
	window   = time.Minute
	maxLines = 10 // in one window
)

// A Limiter passes on a few printable lines a minute, and none twice in that time.
type Limiter struct {
	// Notify gets the lines. It may be nil, and no lock is held while it runs.
	Notify func(string)

	mu   sync.Mutex
	sent map[string]time.Time
}

// Send never panics, since it is called where a panic has just been recovered.
func (l *Limiter) Send(line string) {
	defer func() { _ = recover() }()
	if l.Notify != nil && l.isDue(line) {
		l.Notify(printable.Line(line))
	}
}

// Panicked sends what was lost to a recovered panic, and its value.
func (l *Limiter) Panicked(loss string, value any) {
	text, _, _ := strings.Cut(fmt.Sprint(value), "\n\n") // singleflight appends a stack trace.
	l.Send(loss + " after an internal error: " + text)
}

// Recover is deferred by a goroutine whose panic must not end the process.
func (l *Limiter) Recover(loss string) {
	if value := recover(); value != nil {
		l.Panicked(loss, value)
	}
}

func (l *Limiter) isDue(line string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.sent, func(_ string, at time.Time) bool { return time.Since(at) >= window })
	if _, repeated := l.sent[line]; repeated || len(l.sent) >= maxLines {
		return false
	}
	if l.sent == nil {
		l.sent = map[string]time.Time{}
	}
	l.sent[line] = time.Now()
	return true
}
