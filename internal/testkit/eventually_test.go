package testkit

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

// stopped runs test with a T that records its failure.
func stopped(t *testing.T, test func(testing.TB)) (failure string) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		test(recorder{t, &failure})
	}()
	<-done
	return failure
}

type recorder struct {
	testing.TB
	failure *string
}

func (r recorder) Fatalf(format string, args ...any) {
	*r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEventually(t *testing.T) {
	for after, want := range map[time.Duration]string{
		0:                      "",
		patience - time.Second: "",
		patience + time.Second: "gave up waiting: the kettle",
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got := stopped(t, func(t testing.TB) {
				Eventually(t, "the kettle", func() bool { return time.Since(start) >= after })
			})
			if late := time.Since(start) - min(after, patience); got != want || late < 0 || late > longestPause {
				t.Errorf("true after %v: got %q, %v late; want %q", after, got, late, want)
			}
		})
	}
}

func TestTheLastErrorIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		got := stopped(t, func(t testing.TB) {
			EventuallySucceeds(t, func() error { tries++; return fmt.Errorf("try %d", tries) })
		})
		if want := fmt.Sprint("gave up waiting: try ", tries); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
