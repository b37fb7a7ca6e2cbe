// Package egressbox runs commands in a sandbox whose only way out is a filtering proxy.
//
//	box, err := egressbox.Start(ctx, egressbox.Config{Dir: dir, Allow: []string{"example.com"}})
//	if err != nil {
//		return err
//	}
//	defer box.Close()
//	out, err := box.Command(ctx, "npm", "install").Output()
//
// A command can write its project and read the system's folders, and any client in it reaches
// the allowed hosts and no others. `egressbox run`, `start` and `exec` are built on this package.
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
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	_ "github.com/egressbox/egressbox/internal/earlyinit" // makes this program a sandbox's init
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/launch"
)

// patience is how long a function of the caller's may hold up the end of a command or a sandbox.
const patience = 2 * time.Second

// maxSandboxes is how many one process may hold. Each takes a thread and about 25 descriptors.
const maxSandboxes = 1024

var live atomic.Int32

// A Sandbox runs commands, which share its localhost, temporary files, home, background
// processes and answers, and are not isolated from each other. Its methods are safe for concurrent use.
type Sandbox struct {
	inner *launch.Sandbox
	queue queue.Queue // of the calls to OnEvent and OnNotice
	ctx   context.Context
	close func() error

	mu    sync.Mutex
	piped map[*streams]bool // those with open pipes; nil once closed
}

// Start reads the settings and builds a sandbox, which stays until it is closed or ctx ends.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	s := &Sandbox{piped: map[*streams]bool{}}
	var err error
	if live.Add(1) > maxSandboxes {
		err = fmt.Errorf("this process holds %d sandboxes, which is the most; close one", maxSandboxes)
	} else {
		muteTransports()
		s.inner, err = launch.Open(ctx, config.options(&s.queue))
	}
	if err != nil {
		live.Add(-1)
		s.queue.Flush(ctx, patience)
		return nil, err
	}
	var cancel context.CancelCauseFunc
	s.ctx, cancel = context.WithCancelCause(ctx)
	s.close = sync.OnceValue(func() error {
		defer live.Add(-1)
		cancel(launch.ErrClosed)
		s.mu.Lock()
		piped := s.piped
		s.piped = nil
		s.mu.Unlock()
		s.inner.Close()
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
	s.queue.Flush(ctx, patience)
	return s, nil
}

// ID returns the id that the sandbox has in events, questions and the audit log.
func (s *Sandbox) ID() string { return s.inner.ID }

// Publish shows a port of the sandbox on the host's 127.0.0.1 until the sandbox
// ends, and returns the host's port. If hostPort is 0, a free one is taken.
func (s *Sandbox) Publish(hostPort, port uint16) (uint16, error) {
	return s.inner.Publish(config.PublishedPort{Host: hostPort, Sandbox: port})
}

// Close kills the commands and all that they started, and releases all that the sandbox
// holds. It returns after the last call of OnEvent and OnNotice, or with an error
// once one such call has taken two seconds, or two seconds after the context has ended.
// It may be called more than once.
func (s *Sandbox) Close() error { return s.close() }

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
