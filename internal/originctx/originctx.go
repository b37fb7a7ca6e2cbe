// Package originctx tells a desk which socket waits for its answer. It goes by the
// context, because [policy.Decider] has no other place for it.
package originctx

import (
	"context"

	"github.com/egressbox/egressbox/policy"
)

type key struct{}

// With returns a context that carries the socket.
func With(ctx context.Context, from policy.Origin) context.Context {
	return context.WithValue(ctx, key{}, from)
}

// From returns what [With] was given, or zero.
func From(ctx context.Context) policy.Origin {
	from, _ := ctx.Value(key{}).(policy.Origin)
	return from
}
