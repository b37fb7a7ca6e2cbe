package procscan

import (
	"testing"
	"time"
)

func TestTheBudgetAllowsABurstAndThenAFifthOfACore(t *testing.T) {
	var b budget
	now := time.Now()
	workFor := func(period time.Duration) (work time.Duration) {
		for end := now.Add(period); now.Before(end); now = now.Add(time.Millisecond) {
			if b.spend(0, now) {
				b.spend(time.Millisecond, now)
				work += time.Millisecond
			}
		}
		return work
	}
	for range 2 {
		if work := workFor(time.Second); work != time.Second {
			t.Errorf("%v of work in a burst", work)
		}
		workFor(time.Second)
		if work := workFor(time.Minute); work != 12*time.Second {
			t.Errorf("%v of work in a minute", work)
		}
		now = now.Add(time.Hour) // Rest saves up no more than one burst.
	}
}
