package audit

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/egressbox/egressbox/policy"
)

// Each part of a share is a number of bytes that refills. Repeated connections
// to allowed hosts are most of an honest log, and get more.
const (
	partSize, partRefill         = 1 << 20, 64 // bytes, and bytes a second
	busyPartSize, busyPartRefill = 2 << 20, 512
	// maxRemembered is more than a part can hold at once. Past it all is new again.
	maxRemembered = 8192
	// lineOverhead is about what a line takes besides the texts that size counts.
	lineOverhead = 150
)

// A share is how much of the log one run may fill. It has a part for each class
// of event, so that a flood of one class hides no other.
type share map[class]*part

type class struct {
	novelty  novelty
	decision policy.Decision
	isLookUp bool
}

type novelty uint8

const (
	repeated novelty = iota
	newTarget
	newRule
	command // never a repeat, and no traffic may crowd it out
)

type part struct {
	bytes *rate.Limiter
	seen  map[sight]bool
}

// A sight is what makes an event new: all that [Suggest] needs of it, or its rule.
type sight struct {
	target policy.Target
	reason policy.Reason
	rule   string
}

// admit charges event to the share, and reports whether there was room.
func (s share) admit(event policy.Event) bool {
	now, isLookUp := time.Now(), event.Port == 0
	size := lineOverhead + len(event.Run) + len(event.Name) + len(event.Host.String()) + len(event.Rule) + len(event.Source) + len(event.Detail) + len(event.Program) +
		len(event.Approver) + len(event.Explanation)
	if event.Via == ViaCommand {
		return s.part(class{novelty: command}).bytes.AllowN(now, size)
	}
	targets, target := s.part(class{newTarget, event.Decision, isLookUp}), sight{target: event.Target(), reason: event.Reason}
	rules, rule := s.part(class{novelty: newRule}), sight{reason: event.Reason, rule: event.Rule}
	if targets.seen[target] {
		return s.part(class{repeated, event.Decision, isLookUp}).bytes.AllowN(now, size)
	}
	// The names under one wildcard can be endless, and must not hide another rule's host.
	if !targets.bytes.AllowN(now, size) && (rules.seen[rule] || !rules.bytes.AllowN(now, size)) {
		return false
	}
	targets.remember(target)
	rules.remember(rule)
	return true
}

func (s share) part(c class) *part {
	if s[c] == nil {
		bytes := rate.NewLimiter(partRefill, partSize)
		if c == (class{repeated, policy.Allowed, false}) {
			bytes = rate.NewLimiter(busyPartRefill, busyPartSize)
		}
		s[c] = &part{bytes, map[sight]bool{}}
	}
	return s[c]
}

func (p *part) remember(seen sight) {
	if len(p.seen) >= maxRemembered {
		clear(p.seen)
	}
	p.seen[seen] = true
}
