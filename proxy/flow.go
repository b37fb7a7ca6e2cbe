package proxy

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/egressbox/egressbox/policy"
)

// A flow is something open that depends on a decision: a tunnel, a request, or a
// pooled connection. A change of rules can end it.
type flow struct {
	proxy    *Proxy
	client   *client // for a pooled connection, the one whose request dialled it
	tally    *tally  // set when it is admitted, if it has a Meter of its own
	via      policy.Via
	target   policy.Target
	spelling spelling // read only by admit
	pooled   bool
	ctx      context.Context
	cancel   context.CancelFunc
	outflow

	mu       sync.Mutex
	grant    grant
	ended    bool
	over     chan struct{} // made by done
	cleanups []func(aborted bool)
}

// A grant is what must stay allowed for a flow to stay open.
type grant struct {
	verdict    policy.Verdict   // zero until the flow is admitted
	address    policy.Address   // zero unless we dialled the target ourselves
	candidates []policy.Address // those that it was chosen from
	foundAs    policy.Host      // the name that has them
	aliases    []policy.Host    // other names that a tunnel has asked for
}

// A flowSet holds the open flows.
type flowSet struct {
	mu     sync.Mutex
	open   map[*flow]struct{}
	active int // those that are not pooled
}

func (p *Proxy) newFlow(parent context.Context, c *client, via policy.Via, target policy.Target, pooled bool) (*flow, *refusal) {
	f := &flow{proxy: p, client: c, via: via, target: target, pooled: pooled}
	f.ctx, f.cancel = context.WithCancel(parent)
	if refused := p.flows.add(f, p.options.MaxConnections); refused != nil {
		f.cancel()
		return nil, f.report(refused)
	}
	if !pooled {
		p.options.Meter.Connections(1)
	}
	return f, nil
}

func (s *flowSet) add(f *flow, limit int) *refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case f.proxy.ctx.Err() != nil:
		return badGateway("proxy_internal_error", "the proxy has stopped")
	case f.pooled:
		// A dial or a TLS handshake goes on after its request was given up.
		if len(s.open)-s.active >= limit+pools*maxPooled {
			return overLimit("too many connections to servers")
		}
	case s.active >= limit:
		return overLimit("too many open connections")
	default:
		s.active++
	}
	s.open[f] = struct{}{}
	return nil
}

func (s *flowSet) remove(f *flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, f)
	if !f.pooled {
		s.active--
	}
}

func (s *flowSet) all() []*flow {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

func (s *flowSet) isIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active == 0
}

// report makes an event of a refusal that is a decision, and returns the refusal.
func (f *flow) report(refused *refusal) *refusal {
	if refused.verdict.Decision != "" {
		f.proxy.server.record(f.client, policy.Event{
			Via: f.via, Host: f.target.Host, Port: f.target.Port, Tried: refused.tried, Verdict: refused.verdict, Detail: refused.detail,
		})
	}
	return refused
}

// recordGrant records what was judged during epoch. A Recheck since then may
// have missed it, so it is then judged again.
func (f *flow) recordGrant(epoch uint64, record func(*grant)) *refusal {
	f.mu.Lock()
	record(&f.grant)
	f.mu.Unlock()
	if f.proxy.epoch.Load() == epoch {
		return nil
	}
	return f.recheck()
}

func (f *flow) recheck() *refusal {
	f.mu.Lock()
	granted := f.grant
	f.mu.Unlock()
	if !granted.verdict.Allows() {
		return nil
	}
	decider := f.proxy.options.Decider
	if now := decider.Check(f.target); !now.Allows() && !approvalStillHolds(granted.verdict, now) {
		return blocked(f.target, now)
	}
	if refused := f.proxy.checkExpansion(f.target, granted.foundAs); refused != nil {
		return refused
	}
	if granted.address.IP.IsValid() {
		if now := decider.CheckAddress(f.target, granted.address); !now.Allows() && !approvalStillHolds(granted.verdict, now) {
			return blockedAddress(f.target, granted.address, now)
		}
	}
	for _, alias := range granted.aliases {
		named := policy.Target{Host: alias, Port: f.target.Port}
		if now := decider.Check(named); !now.Allows() {
			return namesAnother(f.target, named, now)
		}
	}
	return nil
}

// approvalStillHolds reports whether then was an approval for once that no rule has overruled.
func approvalStillHolds(then, now policy.Verdict) bool {
	return then.Reason == policy.ReasonApproved && then.Rule == "" &&
		(now.Reason == policy.ReasonNotListed || now.Reason == policy.ReasonDeclined || now.Reason == policy.ReasonTimeout)
}

// atEnd runs cleanup when the flow ends, or now if it has.
func (f *flow) atEnd(cleanup func(aborted bool)) {
	f.mu.Lock()
	ended := f.ended
	if !ended {
		f.cleanups = append(f.cleanups, cleanup)
	}
	f.mu.Unlock()
	if ended {
		cleanup(true)
	}
}

// done closes when the flow ends. Its context ends sooner if the client hangs up.
func (f *flow) done() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.over == nil {
		if f.over = make(chan struct{}); f.ended {
			close(f.over)
		}
	}
	return f.over
}

// resetOnAbort is needed because cancelling would not wake a write to a client that does not read.
func (f *flow) resetOnAbort(c *client) {
	f.atEnd(func(aborted bool) {
		if aborted {
			c.reset()
		}
	})
}

func (f *flow) end() {
	if f.proxy.server.isKilling() && f.isUploading() {
		defer f.notifyCut()
	}
	f.finish(false)
}

func (f *flow) abort() {
	if f.isUploading() {
		defer f.notifyCut() // Only once it is closed, since Notify may wait.
	}
	f.finish(true)
}

func (f *flow) finish(aborted bool) {
	f.mu.Lock()
	ended, cleanups := f.ended, f.cleanups
	f.ended, f.cleanups = true, nil
	if f.over != nil && !ended {
		close(f.over)
	}
	f.mu.Unlock()
	if ended {
		return
	}
	defer f.proxy.flows.remove(f)
	f.cancel()
	// The client is reset before the remote end closes, or it would see a clean end.
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup(aborted)
	}
	if !f.pooled {
		f.proxy.options.Meter.Connections(-1)
	}
}
