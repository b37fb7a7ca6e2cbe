//go:build !unix

package relay

import (
	"errors"
	"io"
)

// Here every connection is copied as a stream, and no socket is ever made.
type socket struct{}

func isDisconnected(io.Closer) bool { return false }

func asSocket(io.Reader) *socket { return nil }

func (*socket) appendTo([]byte) ([]byte, error) { return nil, errors.ErrUnsupported }

func (*socket) copyTo(*End, func(int64)) error { return errors.ErrUnsupported }
