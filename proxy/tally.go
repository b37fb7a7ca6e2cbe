package proxy

import "sync"

// A tally feeds the Meter that ReportFrom gave for one flow. Bytes are counted
// after they have moved, which can be after the flow's end, so whoever moves them
// holds the tally open. A nil tally does nothing.
type tally struct {
	meter Meter

	mu      sync.Mutex
	holders int // once it is 0, the meter hears no more
}

// startTally has meter hear of the flow from now on.
func (f *flow) startTally(meter Meter) {
	meter.Connections(1)
	f.tally = &tally{meter: meter, holders: 1}
	f.atEnd(func(bool) { f.tally.release() })
}

func (t *tally) hold() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders > 0 {
		t.holders++
	}
}

func (t *tally) release() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders == 1 {
		defer t.meter.Connections(-1)
	}
	t.holders = max(t.holders-1, 0)
}

func (t *tally) add(sent, received int64) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders > 0 {
		t.meter.Transferred(sent, received)
	}
}

func (f *flow) countSent(n int64)     { f.proxy.count(f.tally, n, 0) }
func (f *flow) countReceived(n int64) { f.proxy.count(f.tally, 0, n) }

func (p *Proxy) count(owner *tally, sent, received int64) {
	if sent+received > 0 {
		p.options.Meter.Transferred(sent, received)
		owner.add(sent, received)
	}
}
