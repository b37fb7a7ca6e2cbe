package notice

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLinesAreFewAndPrintable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		l := Limiter{Notify: func(line string) { got = append(got, line) }}
		for i := range 100 {
			l.Send("a\x1b[2J")
			l.Send(fmt.Sprint(i))
		}
		time.Sleep(window)
		l.Send("0")
		if want := []string{`a\x1b[2J`, "0", "1", "2", "3", "4", "5", "6", "7", "8", "0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRecoverOutlivesANotifyThatPanics(t *testing.T) {
	var got string
	l := Limiter{Notify: func(line string) { got = line; panic("again") }}
	func() {
		defer l.Recover("a query was dropped")
		panic("on purpose")
	}()
	if want := "a query was dropped after an internal error: on purpose"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
