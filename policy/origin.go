package policy

import (
	"context"
	"net/netip"
)

// An Origin is the socket that caused an [Event]. An address is zero if it is
// unknown, and an IPv4 address is never in its IPv6 form.
type Origin struct {
	// Client is the client's own address, and Server the one that it connected or sent to.
	Client, Server netip.AddrPort
	// Datagram is set for UDP.
	Datagram bool
	// Command, unless zero, tells which of a sandbox's commands had the socket, for an event that comes after it has closed.
	Command uint64
}

type originKey struct{}

// WithOrigin returns a context that says which socket waits for a decision.
func WithOrigin(ctx context.Context, from Origin) context.Context {
	return context.WithValue(ctx, originKey{}, from)
}

// OriginIn returns what [WithOrigin] was given, or zero.
func OriginIn(ctx context.Context) Origin {
	from, _ := ctx.Value(originKey{}).(Origin)
	return from
}
