package run

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/egressbox/egressbox/sandbox"
)

// An interruption is a signal that came before the command had started.
type interruption struct{ signal os.Signal }

func (i interruption) Error() string { return i.signal.String() }

func (i interruption) status() int {
	number, _ := i.signal.(syscall.Signal)
	return statusSignaled + int(number)
}

func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, caught := range forwardedSignals {
		// What the caller ignores, as nohup does, stays ignored all the way down.
		if !signal.Ignored(caught) {
			signal.Notify(signals, caught)
		}
	}
	// A notice to a closed pipe must not end the run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// untilSignal runs a slow step before the launch, and cancels it if a signal comes.
func (r *run) untilSignal(step func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = step(ctx)
	}()
	select {
	case <-done:
		return err
	case caught := <-r.signals:
		cancel()
		<-done
		return interruption{caught}
	}
}

// launch gives up if a signal comes before the command has started.
func (r *run) launch(plan sandbox.Plan, options sandbox.Options) (box *sandbox.Sandbox, err error) {
	err = r.untilSignal(func(ctx context.Context) (err error) {
		options.Cancel = ctx.Done()
		box, err = sandbox.Start(plan, options)
		return err
	})
	if late, interrupted := errors.AsType[interruption](err); interrupted && box != nil {
		go func() { r.signals <- late.signal }() // it is the command's after all
		return box, nil
	}
	return box, err
}

// endInterrupted makes Ctrl-C the cause of our own end, after every other cleanup.
func (r *run) endInterrupted() { r.cleanups = slices.Insert(r.cleanups, 0, dieOfCtrlC) }

// supervise passes signals and job control on until the command ends.
func (r *run) supervise(box *sandbox.Sandbox) int {
	r.console.Start()
	exited := make(chan int, 1)
	go func() { exited <- box.Wait() }()
	jobs := newJobControl(r.console, box)
	wasInterrupted := false
	for {
		select {
		case status := <-exited:
			if wasInterrupted && status == (interruption{os.Interrupt}).status() {
				r.endInterrupted()
			}
			return status
		case caught := <-r.signals:
			wasInterrupted = wasInterrupted || caught == os.Interrupt
			if !r.console.Signal(caught) {
				_ = box.Signal(caught) // it fails only once the command has ended
			}
		case <-jobs.stopRequests:
			jobs.requestStop()
		case <-jobs.continued:
			jobs.resume()
		case <-box.Stopped():
			jobs.followStop()
		}
	}
}
