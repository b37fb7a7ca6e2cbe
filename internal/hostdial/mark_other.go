//go:build !linux

package hostdial

import (
	"errors"
	"syscall"
)

func setMark(syscall.RawConn, uint32) error { return errors.ErrUnsupported }
