//go:build !unix

package proxy

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
