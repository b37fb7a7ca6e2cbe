package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/cli/caller"
	"github.com/egressbox/egressbox/internal/live"
)

// asking puts a sandbox's questions to an exec's own approvers.
type asking struct {
	owner     *caller.Call
	approvers []approvals.Replier
	ctx       context.Context
	end       context.CancelFunc
	showing   sync.WaitGroup

	// withdraw belongs to the goroutine that calls hear.
	withdraw map[string]context.CancelFunc
	// answering lets one answer wait for its result at a time.
	answering sync.Mutex
	results   chan live.Answer

	// telling guards whether the owner counts on us for answers, and whether this process is about to be suspended.
	telling      sync.Mutex
	told, isAway bool
}

func newAsking(owner *caller.Call, approvers ...approvals.Replier) *asking {
	a := &asking{owner: owner, approvers: approvers, withdraw: map[string]context.CancelFunc{}, results: make(chan live.Answer, 1)}
	a.ctx, a.end = context.WithCancel(context.Background())
	a.told = a.isConnected()
	return a
}

func (a *asking) isConnected() bool {
	return slices.ContainsFunc(a.approvers, approvals.Replier.Connected)
}

// follow polls, since a terminal does not say when a job has lost it.
func (a *asking) follow() {
	for ticks := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-a.ctx.Done():
			return
		case <-ticks:
		}
		a.retell(func() {})
	}
}

// setAway keeps other commands from waiting for an answer that a suspended exec cannot give.
func (a *asking) setAway(isAway bool) { a.retell(func() { a.isAway = isAway }) }

func (a *asking) retell(change func()) {
	a.telling.Lock()
	defer a.telling.Unlock()
	change()
	if now := !a.isAway && a.isConnected(); now != a.told {
		a.told = now
		_ = a.owner.Send(live.Message{Connected: &now}) // the reader sees that the owner has gone
	}
}

func (a *asking) hear(message live.Message) {
	var question approvals.Question
	switch {
	case json.Unmarshal(message.Question, &question) == nil:
		ctx, withdraw := context.WithCancel(a.ctx)
		a.withdraw[question.ID] = withdraw
		for _, approver := range a.approvers {
			// A terminal that cannot ask is no longer connected, which the owner hears.
			a.showing.Go(func() {
				_ = approver.Ask(ctx, question, func(reply approvals.Reply) error { return a.settle(question.ID, reply) })
			})
		}
	case a.withdraw[message.Closed] != nil:
		a.withdraw[message.Closed]()
		delete(a.withdraw, message.Closed)
	case message.Settled != nil:
		select {
		case a.results <- *message.Settled:
		default:
		}
	}
}

func (a *asking) settle(id string, reply approvals.Reply) error {
	a.answering.Lock()
	defer a.answering.Unlock()
	if err := a.owner.Send(live.Message{Answer: &live.Answer{ID: id, Decision: string(reply.Answer), Reason: reply.Reason, Approver: reply.Approver}}); err != nil {
		return err
	}
	var result live.Answer
	select {
	case result = <-a.results:
	case <-a.ctx.Done():
		select {
		case result = <-a.results:
		default:
			return approvals.ErrSettled
		}
	}
	if why, found := strings.CutPrefix(result.Error, approvals.ErrNotSaved.Error()); found {
		return fmt.Errorf("%w%s", approvals.ErrNotSaved, why)
	} else if result.Error != "" {
		return errors.New(result.Error)
	}
	return nil
}

// close withdraws what is showing.
func (a *asking) close() {
	a.end()
	a.showing.Wait()
}
