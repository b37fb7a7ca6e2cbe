package fdpass

import (
	"errors"
	"os"
	"syscall"
)

// Send is not possible on Windows.
func Send(syscall.Conn, byte, ...*os.File) error { return errors.ErrUnsupported }

// Receive is not possible on Windows.
func Receive(syscall.Conn, int) (byte, []*os.File, error) { return 0, nil, errors.ErrUnsupported }
