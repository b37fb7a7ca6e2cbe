package attach

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/notice"
	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxClients = 4096
	// idleTime is how long a client must have been silent before a new one can take its place.
	idleTime = 10 * time.Minute
	// retryTime follows a failure to make a client's way out.
	retryTime = 5 * time.Second
	maxQuery  = 4096
)

// dispatch hands each connection and query to the client of its source address.
func (f *Filter) dispatch() {
	faults := &notice.Limiter{Notify: f.options.Notify}
	repeat := func(step func() error) {
		f.running.Go(func() {
			for err := step(); !errors.Is(err, net.ErrClosed); err = step() {
				if err != nil {
					faults.Send("the gateway cannot take traffic for now: " + err.Error())
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	accept := func(listener net.Listener, via policy.Via, way func(*client) *handedListener) {
		repeat(func() error {
			conn, err := listener.Accept()
			if err == nil && !f.hand(relay.AddrPort(conn.RemoteAddr()), via, faults, func(c *client) bool { return way(c).offer(conn) }) {
				relay.Reset(conn)
			}
			return err
		})
	}
	for _, listener := range f.sockets.Captured {
		accept(listener, policy.ViaTransparent, func(c *client) *handedListener { return c.captured })
	}
	for _, listener := range f.sockets.DNSStreams {
		accept(listener, policy.ViaDNS, func(c *client) *handedListener { return c.dnsStreams })
	}
	f.sockets.Refused.Listen(func(refused bridge.Datagram) {
		if refused.From.IsValid() {
			f.hand(refused.From, policy.ViaUDP, faults, func(c *client) bool { return c.refused.offer(refused) })
		} else {
			f.recorderOf("").Record(egress.LostDatagrams(), policy.Origin{})
		}
	})
	for _, conn := range f.sockets.DNSPackets {
		learnDestinations(conn)
		buffer := make([]byte, maxQuery)
		repeat(func() error {
			length, session, err := dns.ReadFromSessionUDP(conn, buffer)
			if err == nil {
				received := datagram{slices.Clone(buffer[:length]), conn, session}
				f.hand(relay.AddrPort(session.RemoteAddr()), policy.ViaDNS, faults, func(c *client) bool { return c.dnsPackets.offer(received) })
			}
			return err
		})
	}
}

// hand never waits for a client, and counts what that had no room for.
func (f *Filter) hand(from netip.AddrPort, via policy.Via, faults *notice.Limiter, offer func(*client) bool) bool {
	c, name := f.clientAt(from.Addr().WithZone(""), faults)
	if c != nil && offer(c) {
		return true
	}
	detail := "the client sends faster than it is served, or cannot be served"
	if c == nil {
		detail = fmt.Sprintf("more than %d clients", maxClients)
	}
	f.recorderOf(name).Record(policy.Event{Time: time.Now(), Via: via, Verdict: policy.Block(policy.ReasonLimit), Detail: detail}, policy.Origin{Client: from})
	return false
}

// clientAt returns nil if there is no room for another, and the source's name in any case.
func (f *Filter) clientAt(source netip.Addr, faults *notice.Limiter) (*client, string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	role, c := f.plan.roleOf(source), f.clients[source]
	if c == nil && !f.closed && (len(f.clients) < maxClients || f.evictIdle()) {
		c = &client{source: source, role: role, captured: newHandedListener(), dnsStreams: newHandedListener(), dnsPackets: newHandedPackets()}
		c.refused.arrived.L = &c.refused.mu
		f.clients[source] = c
		c.mu.Lock() // before any reload can come to it
		f.running.Go(func() { f.serve(c, faults) })
	}
	if c != nil {
		c.lastSeen.Store(time.Now().Unix())
	}
	return c, role.name
}

// evictIdle needs f.mu. It looks at a few clients only, so that a flood of sources costs no more than it brings.
func (f *Filter) evictIdle() bool {
	looks := 16
	for source, c := range f.clients {
		if c.open.Load() == 0 && time.Since(time.Unix(c.lastSeen.Load(), 0)) > idleTime {
			delete(f.clients, source)
			f.running.Go(c.close)
			return true
		}
		if looks--; looks == 0 {
			break
		}
	}
	return false
}

// serve takes c.mu locked.
func (f *Filter) serve(c *client, faults *notice.Limiter) {
	err := f.connect(context.Background(), c)
	if err == nil {
		c.egress.ServeCaptured([]net.Listener{c.captured}, []net.Listener{c.dnsStreams}, []net.PacketConn{c.dnsPackets})
		f.running.Go(func() {
			for refused, err := c.refused.take(); err == nil; refused, err = c.refused.take() {
				c.egress.Refused(refused)
			}
		})
	}
	if c.mu.Unlock(); err != nil {
		faults.Send(fmt.Sprintf("%s has no way out: %v", c.source, err))
		c.close()
		time.AfterFunc(retryTime, func() { f.forget(c) })
	}
}

// forget lets the client's next packet start it afresh.
func (f *Filter) forget(c *client) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clients[c.source] == c {
		delete(f.clients, c.source)
	}
}
