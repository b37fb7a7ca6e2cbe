//go:build unix && !linux

package relay

// spliceTo leaves the work to the buffers: only Linux has splice(2).
func (*socket) spliceTo(*End, func(int64)) error { return nil }

func (*socket) releasePipes() {}
