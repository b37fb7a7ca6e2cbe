package egress

import (
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// A namingSink must get each event before the client has its answer, while the socket can still be found.
type namingSink struct {
	Sink
	egress *Egress
}

func (s namingSink) Record(event policy.Event, from policy.Origin) proxy.Meter {
	s.egress.Namer.Name(&event, from)
	return s.Sink.Record(event, from)
}

func (s namingSink) asking(from policy.Origin) *policy.Process { return s.egress.Namer.Asking(from) }

func (s namingSink) refused(from policy.Origin) *policy.Process { return s.egress.Namer.Refused(from) }
