package proxy

import (
	"maps"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
)

const (
	noticeWindow = time.Minute
	maxNotices   = 10 // in one window
)

// notices keeps a client from flooding the person's terminal.
type notices struct {
	deliver func(string)
	mu      sync.Mutex
	sent    map[string]time.Time
}

func (n *notices) send(line string) {
	if n.deliver != nil && n.isDue(line) {
		n.deliver(printable.Line(line))
	}
}

func (n *notices) isDue(line string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.sent, func(_ string, at time.Time) bool { return time.Since(at) >= noticeWindow })
	if _, repeated := n.sent[line]; repeated || len(n.sent) >= maxNotices {
		return false
	}
	if n.sent == nil {
		n.sent = map[string]time.Time{}
	}
	n.sent[line] = time.Now()
	return true
}
