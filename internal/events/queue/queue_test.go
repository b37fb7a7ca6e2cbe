package queue

import (
	"slices"
	"testing"
	"time"
)

func TestAStalledReaderCostsAllowedEventsFirst(t *testing.T) {
	var heard []Priority
	var dropped int
	queue := Queue{Dropped: func(count int) { dropped += count }}
	stalled, resume := make(chan struct{}), make(chan struct{})
	queue.Add(Notice, func() { close(stalled); <-resume })
	<-stalled
	for _, priority := range []Priority{Routine, Block, Notice} {
		for range Notice {
			queue.Add(priority, func() { heard = append(heard, priority) })
		}
	}
	if queue.Flush(t.Context(), time.Millisecond) {
		t.Error("a stalled queue passed for flushed")
	}
	close(resume)
	if !queue.Flush(t.Context(), time.Minute) || len(heard) != int(Notice) || dropped != 2*int(Notice) || queue.Close() != 0 {
		t.Fatalf("heard %d, dropped %d", len(heard), dropped)
	}
	if !slices.IsSorted(heard) || heard[Routine] != Block || heard[Block] != Notice {
		t.Error("each priority did not get its share, in order")
	}
}

func TestCloseCountsWhatWasNeverDelivered(t *testing.T) {
	var queue Queue
	stalled, resume := make(chan struct{}), make(chan struct{})
	queue.Add(Notice, func() { close(stalled); <-resume })
	queue.Add(Notice, func() { t.Error("a call was made after Close") })
	<-stalled
	if lost := queue.Close(); lost != 1 {
		t.Errorf("lost %d", lost)
	}
	queue.Add(Notice, func() { t.Error("a call was taken after Close") })
	close(resume)
	queue.Flush(t.Context(), time.Minute)
}
