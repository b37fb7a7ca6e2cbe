package events

import (
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/policy"
)

// PriorityOf returns that of a call about a decision.
func PriorityOf(event policy.Event) queue.Priority {
	if event.Decision == policy.Blocked {
		return queue.Block
	}
	return queue.Routine
}
