package dnsfilter

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/policy"
)

const (
	// searchWindow is how far apart the names of one search may be.
	searchWindow = 2 * time.Second
	// holdTime is how long a refusal waits to turn out part of a search.
	holdTime = time.Second
	// retryWindow is how long a name that turned out to be no expansion is remembered.
	retryWindow = time.Minute

	maxHeldRefusals = 256  // a further one counts as a block at once
	maxSearchNames  = 1024 // at least; the expansion of a forgotten name may count as a block
)

// searches tells the names that a client's resolver made from its search list from those
// that a user typed. Both are a base, a dot and a search domain, so it goes by the queries
// around them: a resolver asks for the typed name too, first or last, unless an expansion exists.
type searches struct {
	list hostlookup.SearchList

	mu sync.Mutex
	// typed has the names that the client has expanded. So it did not make them up.
	typed recentNames
	// accounted has the names whose look-up gets an event, which stands for their expansions too.
	accounted recentNames
	held      []heldRefusal // oldest first
	releasing bool          // a goroutine is seeing to held
}

type heldRefusal struct {
	name  string
	bases []string
	event policy.Event
	from  policy.Origin
	due   time.Time
}

// see takes note of a query, and reports whether its name may be an expansion.
func (s *searches) see(name string) bool {
	if len(s.list) == 0 {
		return false
	}
	bases := s.list.Bases(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, base := range bases {
		s.typed.add(base, searchWindow)
	}
	s.account(name)
	return len(bases) > 0 && !s.typed.has(name)
}

// seeAllowed is for a name at which a search may end. It is called before and after a wait for the network.
func (s *searches) seeAllowed(name string) {
	if len(s.list) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range append(s.list.Bases(name), name) {
		s.account(each)
	}
}

func (s *searches) account(name string) {
	s.accounted.add(name, searchWindow)
	s.held = slices.DeleteFunc(s.held, func(h heldRefusal) bool { return slices.Contains(h.bases, name) })
}

// refuseExpansion gives no address even to an undecided name, or the client would stop its search there.
func refuseExpansion(event policy.Event) result {
	event.Decision = policy.Blocked
	refusal := blocked(event)
	refusal.mayBeExpansion = true
	return refusal
}

// hold reports a refusal only if no other event turns out to stand for it.
func (f *Filter) hold(question dns.Question, event policy.Event, from policy.Origin) {
	s, name := &f.searches, nameIn(question)
	bases := s.list.Bases(name)
	if f.options.Program != nil && !f.expandsAllowedName(event.Host) { // The search for an allowed name pays nothing.
		event.Process = f.options.Program(from)
	}
	s.mu.Lock()
	isAccounted, isFull := slices.ContainsFunc(bases, s.accounted.has), len(s.held) >= maxHeldRefusals
	if !isAccounted && !isFull {
		s.held = append(s.held, heldRefusal{name, bases, event, from, time.Now().Add(holdTime)})
		if !s.releasing {
			s.releasing = true
			f.running.Go(f.releaseHeld)
		}
	}
	s.mu.Unlock()
	if !isAccounted && isFull {
		f.report(event, from)
	}
}

// releaseHeld reports each refusal when it is due, or when the filter closes.
func (f *Filter) releaseHeld() {
	s := &f.searches
	for {
		s.mu.Lock()
		if len(s.held) == 0 {
			s.held, s.releasing = nil, false
			s.mu.Unlock()
			return
		}
		first := s.held[0]
		wait := time.Until(first.due)
		if wait > 0 && f.ctx.Err() == nil {
			s.mu.Unlock()
			select {
			case <-time.After(wait):
			case <-f.ctx.Done():
			}
			continue
		}
		s.held = slices.Delete(s.held, 0, 1)
		s.typed.add(first.name, retryWindow) // The next try can then raise a question.
		s.mu.Unlock()
		func() {
			defer f.notices.Recover(droppedQuery)
			f.report(first.event, first.from)
		}()
	}
}

// expandsAllowedName reports whether host is such as github.com.corp.example, while github.com is allowed.
func (f *Filter) expandsAllowedName(host policy.Host) bool {
	return slices.ContainsFunc(f.searches.list.Bases(host.String()), func(name string) bool {
		base, err := policy.ParseHost(name)
		return err == nil && strings.Contains(name, ".") && f.check(base).Allows()
	})
}

// answerShortName gives a name of one label the address of the first of its full names that exists.
func (f *Filter) answerShortName(question dns.Question, event policy.Event, fullNames []policy.Host) (result, func() result) {
	return f.asyncLookup(question, event, func(ctx context.Context) (result, error) {
		for _, name := range fullNames {
			if exists, err := f.existence.find(name, func() error { return f.resolve(ctx, name) }); exists || err != nil {
				return f.synthesize(question, f.check(name), exists), err
			}
		}
		if event.Decision == policy.Blocked {
			return blocked(event), nil
		}
		return f.synthesize(question, event, true), nil
	})
}

// recentNames holds names until they expire, or until maxSearchNames newer ones have come.
type recentNames struct{ newer, older map[string]time.Time }

func (r *recentNames) add(name string, lifetime time.Duration) {
	if r.newer == nil || len(r.newer) >= maxSearchNames {
		r.newer, r.older = map[string]time.Time{}, r.newer
	}
	if until := time.Now().Add(lifetime); until.After(r.newer[name]) {
		r.newer[name] = until
	}
}

func (r *recentNames) has(name string) bool {
	now := time.Now()
	return now.Before(r.newer[name]) || now.Before(r.older[name])
}
