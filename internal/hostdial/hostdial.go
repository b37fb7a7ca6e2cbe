// Package hostdial makes every socket by which egressbox itself reaches the
// network, so that one call can mark them all for a firewall.
package hostdial

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

var socketMark atomic.Uint32

// Mark gives SO_MARK to every socket from now on, those of look-ups too. A socket that cannot
// be marked is not used. It replaces [net.DefaultResolver], so call it before anything resolves a name.
func Mark(mark uint32) {
	socketMark.Store(mark)
	// The C library's resolver would make sockets of its own.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: Dialer{}.DialContext}
}

// A Dialer has the fields of [net.Dialer] that egressbox uses.
type Dialer struct {
	Timeout         time.Duration
	KeepAliveConfig net.KeepAliveConfig
	Control         func(network, address string, socket syscall.RawConn) error
}

// DialContext is as in [net.Dialer].
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return d.Net().DialContext(ctx, network, address)
}

// Net is for a library that takes nothing else. Do not keep the result: it has the mark of the moment.
func (d Dialer) Net() *net.Dialer {
	dialer := &net.Dialer{Timeout: d.Timeout, KeepAliveConfig: d.KeepAliveConfig, Control: d.Control}
	if mark := socketMark.Load(); mark != 0 {
		dialer.Control = func(network, address string, socket syscall.RawConn) error {
			if err := setMark(socket, mark); err != nil {
				return fmt.Errorf("cannot mark the socket, which needs NET_ADMIN: %w", err)
			}
			if d.Control == nil {
				return nil
			}
			return d.Control(network, address, socket)
		}
	}
	return dialer
}
