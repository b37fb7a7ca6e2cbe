package proxy

import (
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

// A reporter is an [Options.ReportFrom].
type reporter = func(policy.Event, policy.Origin) Meter

func withoutOrigin(report func(policy.Event)) reporter {
	if report == nil {
		return nil
	}
	return func(event policy.Event, _ policy.Origin) Meter {
		report(event)
		return nil
	}
}

func (s *server) emit(from *client, via policy.Via, target policy.Target, verdict policy.Verdict, detail string) Meter {
	return s.record(from, policy.Event{Via: via, Host: target.Host, Port: target.Port, Verdict: verdict, Detail: detail})
}

func (s *server) record(from *client, event policy.Event) Meter {
	if s.events == nil {
		return nil
	}
	event.Time = time.Now()
	return s.events(event, from.origin())
}

func (c *client) origin() policy.Origin {
	return policy.Origin{Client: relay.AddrPort(c.RemoteAddr()), Server: relay.AddrPort(c.LocalAddr())}
}

// keepWaiting hides the connection's end from the client until release is called, so
// that its traffic can be cut first and its socket still be found afterwards.
func (c *client) keepWaiting() (release func()) {
	if socket, ok := relay.Innermost(c).(interface{ File() (*os.File, error) }); ok {
		if duplicate, err := socket.File(); err == nil {
			return func() { duplicate.Close() }
		}
	}
	return func() {}
}
