package proxy

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

// attemptDelay is the head start that each address gets over the next (RFC 8305).
const attemptDelay = 250 * time.Millisecond

func newDialer() hostdial.Dialer {
	// Probes keep an idle tunnel alive in a NAT. Each further setting costs a system call.
	return hostdial.Dialer{
		Timeout:         dialTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: -1, Count: -1},
	}
}

// dial connects a flow along its route, and closes the connection when the flow
// ends. With forward, it stops at the upstream proxy and asks for no tunnel.
func (f *flow) dial(ctx context.Context, r *route, forward bool) (*bufferedConn, *refusal) {
	var (
		remote  *bufferedConn
		address policy.Address
		err     error
	)
	started := time.Now()
	if r.upstream != nil {
		remote, err = f.proxy.dialUpstream(ctx, r, forward)
		if len(r.addresses) > 0 {
			address = r.addresses[0]
		}
	} else {
		remote = new(bufferedConn)
		remote.Conn, address, err = dialFirst(ctx, r.addresses, r.target.Port, f.proxy.dialAddress)
	}
	if err != nil {
		return nil, failure(r.target, err)
	}
	f.closeAtEnd(remote.Conn)
	f.proxy.options.Meter.Dialed(time.Since(started))
	if forward {
		return remote, nil // It will carry requests for other targets too, each a flow itself.
	}
	if refused := f.recordGrant(r.epoch, func(g *grant) {
		g.verdict, g.address, g.candidates, g.foundAs = r.verdict, address, r.addresses, r.foundAs
	}); refused != nil {
		return nil, f.report(refused)
	}
	if r.target.Host.IsName() {
		f.proxy.dialled.add(r)
	}
	return remote, nil
}

func (f *flow) closeAtEnd(conn net.Conn) {
	f.atEnd(func(bool) { closeNow(conn) })
}

// closeNow skips TLS's close_notify, which can wait for seconds on a stalled peer.
func closeNow(conn net.Conn) { relay.Innermost(conn).Close() }

// dialAddress avoids Dialer.DialTCP, which binds first. A port bound that way is
// closed to every other destination until its TIME_WAIT ends, so they soon run out.
func dialAddress(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return newDialer().DialContext(ctx, "tcp", to.String())
}

// dialFirst races the addresses in Happy Eyeballs fashion.
func dialFirst(ctx context.Context, addresses []policy.Address, port uint16,
	dial func(context.Context, netip.AddrPort) (net.Conn, error),
) (net.Conn, policy.Address, error) {
	if len(addresses) == 1 {
		conn, err := dial(ctx, netip.AddrPortFrom(addresses[0].IP, port))
		return conn, addresses[0], err
	}
	type attempt struct {
		conn    net.Conn
		address policy.Address
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, over := make(chan attempt), make(chan struct{})
	defer close(over)
	var firstErr error
	for running := 0; running > 0 || len(addresses) > 0; {
		var nextDue <-chan time.Time
		if len(addresses) > 0 {
			address := addresses[0]
			addresses, nextDue = addresses[1:], time.After(attemptDelay)
			running++
			go func() {
				conn, err := dial(ctx, netip.AddrPortFrom(address.IP, port))
				select {
				case results <- attempt{conn, address, err}:
				case <-over:
					if err == nil {
						conn.Close()
					}
				}
			}()
		}
		select {
		case <-nextDue:
		case result := <-results:
			if result.err == nil {
				return result.conn, result.address, nil
			}
			if running--; firstErr == nil {
				firstErr = result.err
			}
		}
	}
	return nil, policy.Address{}, firstErr
}
