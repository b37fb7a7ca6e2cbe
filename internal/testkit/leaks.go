package testkit

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// leakPatience is shorter than any timeout that would hide a leak by ending it.
const leakPatience = 5 * time.Second

// NoLeaks returns a check that every goroutine and descriptor made since this
// call has gone, but for the given number of descriptors that the test still holds.
func NoLeaks(t testing.TB) (check func(held int)) {
	// A finalizer would close what was forgotten.
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	running, open := goleak.IgnoreCurrent(), countDescriptors()
	return func(held int) {
		t.Helper()
		for start := time.Now(); ; time.Sleep(longestPause) {
			err := goleak.Find(running)
			if extra := countDescriptors() - open - held; err == nil && extra > 0 {
				err = fmt.Errorf("%d descriptors are left open", extra)
			}
			if err == nil {
				return
			}
			if time.Since(start) > leakPatience {
				t.Fatal(err)
			}
		}
	}
}

func countDescriptors() int {
	// The first pipe or socket starts the poller, which keeps descriptors of its own.
	if reader, writer, err := os.Pipe(); err == nil {
		reader.Close()
		writer.Close()
	}
	entries, _ := os.ReadDir("/dev/fd") // Windows has none.
	return len(entries)
}
