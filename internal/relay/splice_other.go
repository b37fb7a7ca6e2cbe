//go:build unix && !linux

package relay

import "io"

// spliceTo leaves the work to the buffers: only Linux has splice(2).
func (*socket) spliceTo(io.Writer, func(int64)) error { return nil }
