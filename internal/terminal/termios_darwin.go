package terminal

import "golang.org/x/sys/unix"

const (
	getModesRequest = unix.TIOCGETA
	setModesRequest = unix.TIOCSETA
)

// hasBlockedReader cannot be told here, so lines wait out typeAheadGrace.
func hasBlockedReader(int) bool { return false }
