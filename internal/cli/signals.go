package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/egressbox/egressbox"
)

func statusAfter(caught os.Signal) int {
	number, _ := caught.(syscall.Signal)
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

// untilSignal runs a slow step, and cancels it if a signal comes. The step may succeed all the same.
func (r *run) untilSignal(step func() error, cancel func()) (caught os.Signal, err error) {
	done := make(chan error)
	go func() { done <- step() }()
	select {
	case err = <-done:
		return nil, err
	case caught = <-r.signals():
		cancel()
		return caught, <-done
	}
}

// flushNotices waits for the reader of standard error, as any program does, unless a signal comes.
func (r *run) flushNotices() {
	const moment = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// A signal that came as the command ended must not cost a reader that keeps up its last lines.
	if !r.notices.queue.Flush(ctx, moment) {
		_, _ = r.untilSignal(func() error { r.notices.queue.Flush(ctx, math.MaxInt64); return nil }, cancel)
	}
}

// supervise passes signals and job control on until the command ends. An early signal came just as it started.
func (r *run) supervise(cmd *egressbox.Cmd, early os.Signal) int {
	r.console.Start()
	exited := make(chan int, 1)
	go func() {
		// With files for its streams, Wait has no other error.
		exit, _ := errors.AsType[*egressbox.ExitError](cmd.Wait())
		exited <- cmp.Or(exit, &egressbox.ExitError{}).Status
	}()
	jobs := newJobControl(r.console, cmd)
	wasInterrupted := false
	forward := func(caught os.Signal) {
		wasInterrupted = wasInterrupted || caught == os.Interrupt
		if !r.console.Signal(caught) {
			_ = cmd.Signal(caught) // it fails only once the command has ended
		}
	}
	if early != nil {
		forward(early)
	}
	for {
		select {
		case status := <-exited:
			r.byCtrlC = wasInterrupted && status == statusAfter(os.Interrupt)
			return status
		case caught := <-r.signals():
			forward(caught)
		case <-jobs.stopRequests:
			jobs.requestStop()
		case <-jobs.continued:
			jobs.resume()
		case <-r.stopped:
			jobs.followStop()
		}
	}
}
