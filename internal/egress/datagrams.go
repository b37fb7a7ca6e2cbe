package egress

import (
	"time"

	"github.com/egressbox/egressbox/internal/netsetup"
	"github.com/egressbox/egressbox/policy"
)

const httpsPort = 443

// ServeRefused records what a log tells of, and closes it with the rest. The log may be nil.
func (e *Egress) ServeRefused(log *netsetup.DatagramLog) {
	e.refused = log
	log.Listen(e.Refused)
}

// Refused records a datagram that the kernel has refused. QUIC is deferred, since its client may go on by TCP.
func (e *Egress) Refused(datagram netsetup.Datagram) {
	event := policy.Event{
		Time: time.Now(), Via: policy.ViaUDP, Host: policy.HostFromAddr(datagram.To.Addr()), Port: datagram.To.Port(),
		Verdict: policy.Block(policy.ReasonNotTCP),
	}
	if e.filter != nil {
		if name, known := e.filter.NameOf(datagram.To.Addr()); known {
			event.Host = name
		}
	}
	switch {
	case !datagram.To.IsValid():
		event = LostDatagrams()
	case datagram.OpensQUIC || event.Port == httpsPort:
		event.Decision, event.Detail = policy.Deferred, "QUIC"
	}
	e.sink.Record(event, policy.Origin{Client: datagram.From, Server: datagram.To, Datagram: true})
}

// LostDatagrams is the event for the zero [netsetup.Datagram].
func LostDatagrams() policy.Event {
	return policy.Event{Time: time.Now(), Via: policy.ViaUDP, Verdict: policy.Block(policy.ReasonLimit), Detail: "more datagrams were refused than could be listed"}
}
