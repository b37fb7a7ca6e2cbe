package broker

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/internal/config"
)

// Apply puts edited request rules and decisions on actions in force, and cuts the
// requests in progress that they judge more strictly. For what it cannot do, see [FindGap].
func (b *Broker) Apply(settings *config.Settings) {
	b.requests.Store(new(rules.CompileRequests(settings.Network.Requests)))
	if b.actions != nil && !b.keepsLastActions(settings) {
		b.actions.settings.Store(withDefaults(settings.Actions))
	}
	b.open.Range(func(each, _ any) bool {
		x := each.(*exchange)
		if refused := x.held.overruled(); refused != nil {
			b.open.Delete(x)
			x.report(refused) // First, since the cut may close the client's socket.
			x.cut(revoked{refused})
		}
		return true
	})
}

// keepsLastActions reports whether an edit has removed actions that cannot be switched off.
func (b *Broker) keepsLastActions(settings *config.Settings) bool {
	return settings.Actions == nil && !slices.ContainsFunc(b.options.Settings.Credentials, b.actions.isForGitHub)
}

// revoked is the cause for which a request in progress was cut.
type revoked struct{ refused *refusal }

func (r revoked) Error() string { return r.refused.Error() }

// heldRulings are those on which a request in progress rests.
type heldRulings struct {
	mu      sync.Mutex
	rulings []heldRuling
}

type heldRuling struct {
	choice  config.Choice
	subject string
	judge   func() rules.Ruling
}

// hold returns judge's ruling, and has it judge again after each edit.
func (s *heldRulings) hold(subject string, judge func() rules.Ruling) rules.Ruling {
	s.mu.Lock()
	defer s.mu.Unlock()
	ruling := judge()
	if ruling.Choice != config.Deny {
		s.rulings = append(s.rulings, heldRuling{ruling.Choice, subject, judge})
	}
	return ruling
}

func (s *heldRulings) overruled() *refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, held := range s.rulings {
		if now := held.judge(); held.choice.Stricter(now.Choice) != held.choice {
			refused := denial(now, held.subject)
			refused.detail = held.subject + " was cut after " + clip(now.Rule) + " changed"
			return refused
		}
	}
	return nil
}

// track lets [Broker.Apply] cut the exchange until the returned context ends.
func (x *exchange) track(parent context.Context) context.Context {
	ctx, cut := context.WithCancelCause(parent)
	x.cut = cut
	x.open.Store(x, nil)
	context.AfterFunc(ctx, func() { x.open.Delete(x) })
	return ctx
}

// closeOnCut is for a switch of protocols, which outlives its request's context.
func closeOnCut(ctx context.Context, response *http.Response) {
	stream := response.Body
	context.AfterFunc(ctx, func() {
		if _, isCut := errors.AsType[revoked](context.Cause(ctx)); isCut {
			_ = stream.Close()
		}
	})
}
