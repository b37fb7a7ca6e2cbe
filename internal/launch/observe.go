package launch

import (
	"slices"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// procFolder is held open, so that the host can tell which command a socket belongs to.
const procFolder = "/proc"

// observe passes a decision to the sandbox's observer, and to that of the command behind it.
// The mark is that command's, or 0 if it has yet to be found.
func (s *Sandbox) observe(mark uint64, event policy.Event, origin policy.Origin) proxy.Meter {
	if event.Source == startUpSource {
		return nil // the log and the metrics have it
	}
	if event.Decision == policy.Blocked {
		s.blocks.Add(1)
		s.untold.add(event)
	}
	var all meters
	for _, observe := range append(s.observersOf(mark, event, origin), s.options.Observe) {
		if meter := observe(event); meter != nil {
			all = append(all, meter)
		}
	}
	if all == nil {
		return nil
	}
	return all
}

func (s *Sandbox) observersOf(mark uint64, event policy.Event, origin policy.Origin) (observers []Observer) {
	var listening []*Process
	s.mu.Lock()
	isAlone := s.started == 1
	for p := range s.running {
		if p.Observe != nil && (!p.OnlyBlocks || event.Decision == policy.Blocked) {
			listening = append(listening, p)
		}
	}
	s.mu.Unlock()
	found := mark != 0
	if !found && len(listening) > 0 && !isAlone {
		mark, found = s.markBehind(event, origin)
	}
	if found {
		listening = slices.DeleteFunc(listening, func(p *Process) bool { return p.mark != mark })
	}
	for _, p := range listening {
		observers = append(observers, p.Observe)
	}
	return observers
}

// commandOf returns the mark behind an event that may become a block later, or 0.
func (s *Sandbox) commandOf(event policy.Event, origin policy.Origin) (mark uint64) {
	s.mu.Lock()
	if s.started == 1 {
		for p := range s.running {
			mark = p.mark
		}
	}
	s.mu.Unlock()
	if mark != 0 {
		return mark
	}
	if mark, found := s.markBehind(event, origin); found {
		return mark
	}
	return 0
}

// markBehind fails for a process that has gone or hides its descriptors, in a flood, and without namespaces.
func (s *Sandbox) markBehind(event policy.Event, origin policy.Origin) (mark uint64, found bool) {
	if s.processes == nil || !origin.Client.IsValid() {
		return 0, false
	}
	if event.Process != nil {
		mark, found = s.processes.LockLimit(event.Process.PID)
	} else if inode, err := s.socketInode(origin); err == nil {
		if pid, isHeld := s.processes.Owner(inode); isHeld {
			mark, found = s.processes.LockLimit(pid)
		}
	}
	// A main command alone has no mark.
	return mark, found && (leastMark <= mark && mark < greatestMark || s.options.Main != nil)
}

func (s *Sandbox) socketInode(origin policy.Origin) (uint64, error) {
	return s.box.Network.SocketInode(origin.Client, origin.Server, origin.Datagram)
}

type meters []proxy.Meter

func (all meters) Connections(delta int) {
	for _, meter := range all {
		meter.Connections(delta)
	}
}

func (all meters) Transferred(sent, received int64) {
	for _, meter := range all {
		meter.Transferred(sent, received)
	}
}

func (meters) Dialed(time.Duration) {}
