// Package testkit lets a test stop at an error, or wait for a state that no event announces.
// The folders below it hold the rest of what tests share; the product imports none.
package testkit

import (
	"errors"
	"testing"
	"time"
)

const (
	// patience is long, since only a failing test uses it up.
	patience     = time.Minute
	longestPause = 50 * time.Millisecond
)

// Eventually waits until holds returns true, and stops the test if that takes a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	EventuallySucceeds(t, func() error {
		if !holds() {
			return errors.New(what)
		}
		return nil
	})
}

// EventuallySucceeds is [Eventually] for a check that can say what it found
// instead. The last error goes into the failure.
func EventuallySucceeds(t testing.TB, check func() error) {
	t.Helper()
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(start)
		if waited > patience {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(min(time.Millisecond+waited/4, longestPause))
	}
}
