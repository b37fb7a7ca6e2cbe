package launch

import (
	"context"
	"io"
	"os"
)

// maxDiscarded bounds the descriptors that a sandbox can make us hold, by keeping every command's output open.
const maxDiscarded = 1024

// Discard takes over a pipe or pty that a command's background process still
// holds. With no reader, that process would fail or stall on its next write.
func (s *Sandbox) Discard(output *os.File) {
	if s.discarding.Add(1) > maxDiscarded {
		s.discarding.Add(-1)
		output.Close()
		return
	}
	stop := context.AfterFunc(s.ending, func() { output.Close() })
	go func() {
		defer s.discarding.Add(-1)
		defer output.Close()
		defer stop()
		if n, _ := output.Read(make([]byte, 1)); n > 0 && !s.toldOfDiscard.Swap(true) {
			s.hint("a background process wrote to the output of a command that had ended, which is discarded; redirect it to a file to keep it")
		}
		_, _ = io.Copy(io.Discard, output) // until its last writer has gone
	}()
}
