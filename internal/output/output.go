// Package output passes on what a command writes to a pipe, and returns when the
// command has ended, though a server that it left running still holds the pipe.
package output

import (
	"errors"
	"io"
	"os"
	"time"
)

const (
	// grace is for a helper such as tee, which ends just after the command.
	grace = 250 * time.Millisecond
	// maxHeld is the most that a pipe can hold.
	maxHeld = 1 << 20
)

// Ended tells [Copy] that the command has ended.
func Ended(pipe *os.File) {
	_ = pipe.SetReadDeadline(time.Now().Add(grace)) // it may be closed; on Windows the copy waits for every writer
}

// Copy returns after all that the command wrote. isHeld says that another process can still write.
func Copy(to io.Writer, pipe *os.File) (isHeld bool, err error) {
	source := &source{pipe: pipe}
	if _, err = io.Copy(to, source); !errors.Is(source.err, os.ErrDeadlineExceeded) {
		return false, err
	}
	if err := pipe.SetReadDeadline(time.Time{}); err != nil {
		return false, err
	}
	// With a slow reader, the command's last words are still in the pipe.
	buffer := make([]byte, maxHeld)
	length, isHeld := readWaiting(pipe, buffer)
	if length > 0 {
		_, err = to.Write(buffer[:length])
		return isHeld && err == nil, err
	}
	return isHeld, nil
}

// A source tells the pipe's errors from the writer's.
type source struct {
	pipe *os.File
	err  error
}

func (s *source) Read(buffer []byte) (n int, _ error) {
	n, s.err = s.pipe.Read(buffer)
	return n, s.err
}
