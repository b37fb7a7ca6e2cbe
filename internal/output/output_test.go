//go:build unix

package output

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func pipeWith(t *testing.T, text string) (ours, theirs *os.File) {
	t.Helper()
	ours, theirs, err := os.Pipe()
	if err == nil {
		_, err = theirs.WriteString(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ours.Close(); theirs.Close() })
	return ours, theirs
}

func TestCopyKeepsAllThatTheCommandWrote(t *testing.T) {
	text := strings.Repeat("x", 4000)
	for _, isLate := range []bool{false, true} {
		for _, wantHeld := range []bool{false, true} {
			ours, theirs := pipeWith(t, text)
			if Ended(ours); isLate {
				_ = ours.SetReadDeadline(time.Unix(1, 0)) // as after a slow reader
			}
			if !wantHeld {
				theirs.Close()
			}
			var got bytes.Buffer
			if isHeld, err := Copy(&got, ours); err != nil || isHeld != wantHeld || got.String() != text {
				t.Errorf("late %t, held %t: got %d bytes, %t, %v", isLate, wantHeld, got.Len(), isHeld, err)
			}
		}
	}
}

func TestCopyEndsThoughABackgroundProcessKeepsWriting(t *testing.T) {
	ours, theirs := pipeWith(t, "")
	go func() {
		for err := error(nil); err == nil; {
			_, err = theirs.Write(make([]byte, 4096))
		}
	}()
	Ended(ours)
	if isHeld, err := Copy(io.Discard, ours); err != nil || !isHeld {
		t.Errorf("got %t, %v", isHeld, err)
	}
}

func TestAWritersTimeoutIsNotTheCommandsEnd(t *testing.T) {
	ours, _ := pipeWith(t, "text")
	_, full := pipeWith(t, "")
	_ = full.SetWriteDeadline(time.Unix(1, 0))
	if isHeld, err := Copy(full, ours); isHeld || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %t, %v", isHeld, err)
	}
}
