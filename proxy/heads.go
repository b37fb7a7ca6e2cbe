package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
)

// A headWatch notices when net/http refuses a head for its size or slowness,
// which it does without calling the handler.
type headWatch struct {
	idle       atomic.Bool  // between requests
	unanswered atomic.Bool  // a head was read, and the handler has not seen it
	size       atomic.Int64 // read since the last request
	timedOut   atomic.Bool
}

func (c *client) Read(space []byte) (int, error) {
	n, err := c.bufferedConn.Read(space)
	c.heads.size.Add(int64(n))
	c.heads.timedOut.Store(err != nil && errors.Is(err, os.ErrDeadlineExceeded))
	if errors.Is(err, io.EOF) {
		c.sawEOF.Store(true)
	}
	return n, err
}

func (c *client) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.writeWithStatus(c.Conn, data)
}

func (c *client) stateChanged(state http.ConnState) {
	heads := &c.heads
	heads.idle.Store(state == http.StateIdle)
	unanswered := heads.unanswered.Swap(state == http.StateActive)
	switch {
	case state == http.StateIdle:
		heads.size.Store(0)
	case state != http.StateClosed || !unanswered:
	case heads.size.Load() >= maxHeadSize:
		c.report(limitBehind(errTooLarge))
	case heads.timedOut.Load():
		c.report(limitBehind(os.ErrDeadlineExceeded))
	}
}
