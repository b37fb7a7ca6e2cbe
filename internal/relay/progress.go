package relay

import (
	"errors"
	"io"
	"time"
)

// How long what a sandbox sent is still passed on after its end.
const (
	// FlushTimeout is for every connection.
	FlushTimeout = 2 * time.Second
	// MaxFlushTime is for one whose peer keeps taking bytes.
	MaxFlushTime = 5 * time.Minute
	stallTimeout = 10 * time.Second
)

// ErrStillMoving says that a flush ran out of time while a peer was taking bytes.
var ErrStillMoving = errors.New("an upload is still moving")

// Progress tells a slow peer from one that has stalled. It asks the kernel,
// because one write to a slow peer can wait for minutes.
type Progress struct {
	taken   uint64
	movedAt time.Time
}

// IsMoving reports whether conn's peer has taken bytes lately. The first call starts the clock.
func (p *Progress) IsMoving(conn io.Closer) bool {
	if taken := bytesTaken(Innermost(conn)); taken != p.taken || p.movedAt.IsZero() {
		p.taken, p.movedAt = taken, time.Now()
	}
	return time.Since(p.movedAt) < stallTimeout
}
