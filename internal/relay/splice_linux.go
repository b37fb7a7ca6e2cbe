package relay

import (
	"errors"

	"golang.org/x/sys/unix"
)

// spliceTo moves bytes inside the kernel for as long as they come in bulk. It
// returns nil when the buffers should take over again.
func (s *socket) spliceTo(dst *End, count func(int64)) error {
	out := rawConn(dst.Conn)
	if out == nil {
		return nil
	}
	var (
		held     *pipe
		left     int
		writeErr error
	)
	fill := func(fd uintptr) bool {
		if held = pipes.get(); held == nil {
			return true
		}
		if s.n, s.err = splice(int(fd), held.writeEnd, pipeSize); s.n <= 0 {
			pipes.put(held)
		}
		return !errors.Is(s.err, unix.EAGAIN)
	}
	drain := func(fd uintptr) bool {
		for left > 0 {
			var n int
			if n, writeErr = splice(held.readEnd, int(fd), left); writeErr != nil {
				return !errors.Is(writeErr, unix.EAGAIN)
			}
			left -= n
		}
		return true
	}
	for {
		waitErr := s.raw.Read(fill)
		if waitErr == nil && (held == nil || errors.Is(s.err, unix.EINVAL) || errors.Is(s.err, unix.ENOSYS)) {
			return nil
		}
		if err := s.outcome(waitErr); err != nil {
			return err
		}
		left = s.n
		dst.writing.Lock()
		dst.unanswered.Add(int64(left))
		err := out.Write(drain)
		dst.recordWriteError(writeErr)
		dst.writing.Unlock()
		if err != nil || writeErr != nil {
			pipes.discard(held) // It still holds this connection's bytes.
			count(int64(s.n - left))
			return writeError{errors.Join(err, writeErr)}
		}
		pipes.put(held)
		count(int64(s.n))
		if s.n < idleBufferSize {
			return nil
		}
	}
}

// releasePipes is for a stream's end, so that the last one leaves no descriptor behind.
func (s *socket) releasePipes() {
	if s.spliced {
		pipes.sweep()
	}
}

func splice(from, to, limit int) (int, error) {
	for {
		n, err := unix.Splice(from, nil, to, nil, limit, unix.SPLICE_F_NONBLOCK)
		if !errors.Is(err, unix.EINTR) {
			return int(n), err
		}
	}
}
