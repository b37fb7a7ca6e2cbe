// Package egressbox runs a command in a sandbox whose only way out is a filtering proxy.
//
//	box, err := egressbox.Start(ctx, egressbox.Config{Dir: dir, Allow: []string{"example.com"}})
//	if err != nil {
//		return err
//	}
//	defer box.Close()
//	out, err := box.Command(ctx, "npm", "install").Output()
//
// The command can write its project and read the system's folders, and any client in
// it reaches the allowed hosts and no others. This is `egressbox run`, which is built on it.
//
// Importing the package is all the set-up. A sandbox's first process is your own
// program, started again, and this package takes it over before main. Other packages'
// init functions may run there first, so they should have no effects outside the process.
//
// One process can hold many sandboxes. The package prints nothing, and installs no
// signal handler. If the process dies, its sandboxes end. Its one effect on the rest of the
// program is that the standard logger loses net/http's lines about stray bytes from servers.
package egressbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	_ "github.com/egressbox/egressbox/internal/earlyinit" // makes this program a sandbox's init
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/launch"
)

// patience is how long a function of the caller's may hold up the end of a command or a sandbox.
const patience = 2 * time.Second

var errClosed = errors.New("the sandbox is closed")

// A Sandbox runs one command. Its methods are safe for concurrent use.
type Sandbox struct {
	inner *launch.Sandbox
	queue events.Queue // of the calls to OnEvent and OnNotice
	ctx   context.Context
	close func() error

	mu      sync.Mutex
	piped   map[*streams]bool // those with open pipes; nil once closed
	used    bool
	running sync.WaitGroup // added to only while ctx lives
}

// Start reads the settings, and returns a sandbox that is ready for its command.
// When ctx ends, the sandbox is closed. Faults that show only as the sandbox is
// built, such as a kernel that forbids it, come from [Cmd.Start].
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	s := &Sandbox{piped: map[*streams]bool{}}
	var err error
	if s.inner, err = launch.Open(ctx, config.options(&s.queue)); err != nil {
		s.queue.Flush(ctx, patience)
		return nil, err
	}
	var cancel context.CancelCauseFunc
	s.ctx, cancel = context.WithCancelCause(ctx)
	s.close = sync.OnceValue(func() error {
		cancel(errClosed)
		s.mu.Lock()
		piped := s.piped
		s.piped = nil
		s.mu.Unlock()
		s.running.Wait()
		for open := range piped {
			open.close()
		}
		// The command chose how many events there are, so it must not hold up a caller whose time is over.
		if !s.queue.Flush(ctx, patience) && ctx.Err() != nil {
			last, stop := context.WithTimeout(context.Background(), patience)
			defer stop()
			s.queue.Flush(last, patience)
		}
		if lost := s.queue.Close(); lost > 0 {
			return fmt.Errorf("%d events and notices were not delivered, because OnEvent or OnNotice was too slow", lost)
		}
		return nil
	})
	context.AfterFunc(s.ctx, func() { _ = s.close() }) // Close returns the same
	return s, nil
}

// ID returns the id that the sandbox has in events, questions and the audit log.
func (s *Sandbox) ID() string { return s.inner.ID }

// Close kills the command and all that it started, and releases all that the sandbox
// holds. It returns after the last call of OnEvent and OnNotice, or with an error
// once one such call has taken two seconds, or two seconds after the context has ended.
// It may be called more than once.
func (s *Sandbox) Close() error { return s.close() }

// launch starts the sandbox's one command, which ends with ctx or with the sandbox.
func (s *Sandbox) launch(ctx context.Context, command launch.Command) (*launch.Process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := s.claim(); err != nil {
		return nil, err
	}
	muteTransports()
	ctx, kill := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.ctx, func() { kill(context.Cause(s.ctx)) })
	release := func() {
		stop()
		kill(nil)
		s.running.Done()
	}
	process, err := s.inner.Start(ctx, command)
	if err != nil {
		defer release()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.used = false
		return nil, err
	}
	go func() {
		defer release()
		_, _ = process.Wait()
	}()
	return process, nil
}

func (s *Sandbox) claim() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	} else if s.used {
		return errors.New("this sandbox has had its one command; start another sandbox")
	}
	s.used = true
	s.running.Add(1)
	return nil
}

// track has Close see to a command's pipes, in case the caller never waits for it.
func (s *Sandbox) track(open *streams) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.piped == nil {
		return context.Cause(s.ctx)
	}
	s.piped[open] = true
	return nil
}

func (s *Sandbox) untrack(closed *streams) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.piped, closed)
}
