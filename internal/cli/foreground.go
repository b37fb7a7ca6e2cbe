package cli

import (
	"context"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/terminal"
)

// A foreground is this process as a shell's job, which stands in for one command.
type foreground struct {
	console *terminal.Console
	// signals waits until they are being caught.
	signals func() chan os.Signal
	// jobs is set with them, so that no Ctrl-Z stops this process alone while its command runs.
	jobs *jobControl
	// stopped hears that job control has stopped the command.
	stopped chan struct{}
	// byCtrlC says that SIGINT is what ended the command, or its launch.
	byCtrlC bool
}

func newForeground(console *terminal.Console) *foreground {
	f := &foreground{console: console, stopped: make(chan struct{}, 1)}
	f.signals = sync.OnceValue(func() chan os.Signal {
		f.jobs = newJobControl(console)
		return catchSignals()
	})
	go f.signals() // it takes most of a millisecond, as reading the settings does
	return f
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
func (f *foreground) untilSignal(step func() error, cancel func()) (caught os.Signal, err error) {
	done := make(chan error)
	go func() { done <- step() }()
	select {
	case err = <-done:
		return nil, err
	case caught = <-f.signals():
		cancel()
		return caught, <-done
	}
}

// close waits for the reader of standard error, as any program does, unless a signal comes. After a Ctrl-C it may not return.
func (f *foreground) close(n *notices) {
	const moment = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// A signal that came as the command ended must not cost a reader that keeps up its last lines.
	if !n.queue.Flush(ctx, moment) {
		_, _ = f.untilSignal(func() error { n.queue.Flush(ctx, math.MaxInt64); return nil }, cancel)
	}
	if f.console.Close(); f.byCtrlC {
		dieOfCtrlC()
	}
}

// supervise passes signals and job control on until the command ends. An early signal came just as it started.
func (f *foreground) supervise(send func(os.Signal) error, wait func() int, early os.Signal) int {
	f.console.Start()
	exited := make(chan int, 1)
	go func() { exited <- wait() }()
	signals := f.signals()
	jobs := f.jobs
	jobs.send = send
	wasInterrupted := false
	forward := func(caught os.Signal) {
		wasInterrupted = wasInterrupted || caught == os.Interrupt
		if !f.console.Signal(caught) {
			_ = send(caught) // it fails only once the command has ended
		}
	}
	if early != nil {
		forward(early)
	}
	for {
		select {
		case status := <-exited:
			f.byCtrlC = wasInterrupted && status == statusAfter(os.Interrupt)
			return status
		case caught := <-signals:
			forward(caught)
		case <-jobs.stopRequests:
			jobs.requestStop()
		case <-jobs.continued:
			jobs.resume()
		case <-f.stopped:
			jobs.followStop()
		}
	}
}
