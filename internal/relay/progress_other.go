//go:build !linux && !darwin

package relay

import "io"

// Here the kernel is not asked, so a slow peer has as long as a stalled one.
func bytesTaken(io.Closer) uint64 { return 0 }
