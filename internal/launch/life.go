package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/egressbox/egressbox/internal/procscan"
	"github.com/egressbox/egressbox/sandbox"
)

var errEnded = errors.New("the sandbox has ended")

// build runs the step that sets s.box, which the end of ctx or of the launching context gives up.
func (s *Sandbox) build(ctx context.Context, step func(context.Context) error) error {
	s.building.Lock()
	defer s.building.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	launching, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(s.launching, giveUp)()
	if err := step(launching); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	// A main command says when no process is left, but an overlay has to be unmounted too.
	if s.main == nil || s.options.Overlay != NoOverlay {
		s.busy.Go(func() {
			s.box.Wait()
			s.end(errEnded)
		})
	}
	return nil
}

func (s *Sandbox) startBox(ctx context.Context) (err error) {
	if s.IsFullAccess() {
		err = s.startWithFullAccess(ctx)
	} else {
		err = s.startFiltered(ctx)
	}
	s.isBuilt.Store(err == nil)
	return err
}

// launch builds the sandbox, and once ready has succeeded, starts its main command if it has one.
func (s *Sandbox) launch(ctx context.Context, plan sandbox.Plan, options sandbox.Options, ready func() error) (err error) {
	s.base, options.Cancel = sandbox.Plan{Dir: plan.Dir, Env: plan.Env}, ctx.Done()
	if s.main != nil {
		options.Terminal = s.main.Terminal
	}
	if s.box, err = sandbox.Open(plan, options); err != nil {
		return err
	}
	if ready != nil {
		err = ready()
	}
	if err != nil {
		s.box.Kill()
		s.box.Wait()
		return err
	}
	if s.main != nil {
		if err := s.main.exec(); err != nil {
			return err
		}
	}
	if proc := s.box.Folders[procFolder]; proc != nil {
		s.processes = procscan.NewFinder(proc)
		s.egress.Namer = procscan.NewNamer(proc, "", s.socketInode)
	}
	return nil
}

func (s *Sandbox) atExit(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// enter keeps the clean-ups back until s.busy.Done is called.
func (s *Sandbox) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending.Err() != nil {
		return context.Cause(s.ending)
	}
	s.busy.Add(1)
	return nil
}

func (s *Sandbox) supervise() {
	defer close(s.done)
	defer s.kill(nil)
	<-s.ending.Done()
	s.building.Lock()
	defer s.building.Unlock()
	s.mu.Lock()
	cutsCommands := len(s.running) > 0 && !errors.Is(context.Cause(s.ending), errEnded)
	s.mu.Unlock()
	if cutsCommands || s.killed.Err() != nil {
		s.abortStreams()
	}
	if s.box != nil {
		s.box.Kill()
	}
	s.busy.Wait()
	defer context.AfterFunc(s.killed, s.abortStreams)() // The clean-ups may wait for a slow upload.
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if s.box == nil {
		return
	}
	defer s.box.Wait()
	if s.box.Network != nil {
		s.box.Network.Close()
	}
	for _, folder := range s.box.Folders {
		folder.Close()
	}
}

// abortStreams keeps what a killed command was sending from passing for whole.
func (s *Sandbox) abortStreams() {
	if s.egress != nil {
		s.publisher.Abort()
		s.egress.Abort()
	}
}

// End kills the commands, passes on what those that had ended were still sending, and cleans up.
func (s *Sandbox) End(cause error) { s.end(cause) }

// Hurry is [Sandbox.End] with no wait for uploads, and may follow it.
func (s *Sandbox) Hurry(cause error) { s.kill(cause) }

// Close is [Sandbox.End], and returns after the last clean-up.
func (s *Sandbox) Close() {
	s.end(ErrClosed)
	<-s.done
}

// Ending ends, with the cause, once the sandbox takes no more commands.
func (s *Sandbox) Ending() context.Context { return s.ending }
