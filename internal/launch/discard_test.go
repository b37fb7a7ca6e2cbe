//go:build unix

package launch

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestDiscardedOutputsAreLimited(t *testing.T) {
	s := &Sandbox{ending: t.Context(), options: Options{Notify: func(Level, string) {}}}
	s.discarding.Store(maxDiscarded - 1)
	for _, want := range []error{nil, syscall.EPIPE} {
		output, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Close()
		s.Discard(output)
		if _, err := writer.Write(make([]byte, 1<<20)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
