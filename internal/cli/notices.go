package cli

import (
	"fmt"
	"sync"

	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/policy"
)

// maxEventNotices keeps a flood of names from burying the command's own output.
const maxEventNotices = 100

// notices writes egressbox's own lines to standard error.
type notices struct {
	print          func(line string)
	remedy         func(policy.Event) string
	quiet, verbose bool
	queue          queue.Queue

	mu      sync.Mutex
	blocked bool
	// Each decision has its own count, so that -v cannot crowd out the blocks.
	told map[policy.Decision]map[noticeKey]bool
}

// A noticeKey says which events share one line.
type noticeKey struct {
	target policy.Target
	detail string
}

func newNotices(print func(string), options Reporting) *notices {
	n := &notices{print: print, remedy: eventRemedy, quiet: options.Quiet, verbose: options.Verbose, told: map[policy.Decision]map[noticeKey]bool{policy.Blocked: {}, policy.Allowed: {}}}
	n.queue.Dropped = func(count int) {
		print(fmt.Sprintf("egressbox: %d lines were dropped, because nothing read them", count))
	}
	return n
}

// tell never waits for the reader. Nothing silences a warning.
func (n *notices) tell(level launch.Level, line string) {
	if level == launch.Warning || level == launch.Hint && !n.quiet || level == launch.Detail && n.verbose {
		n.queue.Add(queue.Notice, func() { n.print("egressbox: " + line) })
	}
}

func (n *notices) sawBlock() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.blocked
}

func (n *notices) observe(event policy.Event) {
	isBlock := event.Decision == policy.Blocked
	isConnection := event.Allows() && event.Port != 0
	if isNews := isBlock || n.verbose && isConnection; !isNews {
		return
	}
	key := noticeKey{target: policy.Target{Host: event.Wanted().Host}, detail: event.Explanation}
	if event.Host.IsLocalhost() {
		key.target.Port = event.Port // each port there is another service, and needs its own rule
	}
	if isBlock && event.Reason == policy.ReasonRequestRule {
		key.detail = event.Detail // the host is allowed, and each refused request is news
	}
	n.mu.Lock()
	n.blocked = n.blocked || isBlock
	told := n.told[event.Decision]
	if event.Via == policy.ViaUDP && !told[key] {
		key.detail = string(event.Via) // so that it hides no later block that a rule would lift
	}
	count := len(told)
	isNew := !told[key] && count <= maxEventNotices
	if isNew {
		told[key] = true
	}
	n.mu.Unlock()

	switch {
	case !isNew:
	case count == maxEventNotices && isBlock:
		n.tell(launch.Hint, "no more blocked hosts are listed here; see them all with: egressbox log --blocked")
	case count == maxEventNotices:
		n.tell(launch.Detail, "no more allowed hosts are listed here; see them all with: egressbox log")
	case isBlock:
		n.tell(launch.Hint, describeBlock(event, n.remedy(event)))
	default:
		n.tell(launch.Detail, fmt.Sprintf("allowed %s (%s)", event.Target(), event.Reason))
	}
}
