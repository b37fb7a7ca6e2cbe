// Package job makes this process stand in for one command, as a shell's job: it passes signals and job control on.
package job

import (
	"context"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/events/queue"
)

// A Console is as in package terminal, which is too slow to load for [NoConsole]'s users.
type Console interface {
	Pty() *os.File
	Start()
	Signal(os.Signal) bool
	Suspend()
	Close()
}

// NoConsole is for a command none of whose streams is a terminal.
type NoConsole struct{}

func (NoConsole) Pty() *os.File         { return nil }
func (NoConsole) Start()                {}
func (NoConsole) Signal(os.Signal) bool { return false }
func (NoConsole) Suspend()              {}
func (NoConsole) Close()                {}

// StatusFailed is the exit status of a failure that is egressbox's own.
const StatusFailed = 125

// StatusAfter returns the exit status of a command that a signal has ended.
func StatusAfter(caught os.Signal) int {
	number, _ := caught.(syscall.Signal)
	return 128 + int(number)
}

// A Foreground is this process as a shell's job, which stands in for one command.
type Foreground struct {
	console Console
	// Signals waits until they are being caught.
	Signals func() chan os.Signal
	// jobs is set with them, so that no Ctrl-Z stops this process alone while its command runs.
	jobs *jobControl
	// Stopped hears that job control has stopped the command.
	Stopped chan struct{}
	// ByCtrlC says that SIGINT is what ended the command, or its launch.
	ByCtrlC bool
}

// New starts to catch signals.
func New(console Console) *Foreground {
	f := &Foreground{console: console, Stopped: make(chan struct{}, 1)}
	f.Signals = sync.OnceValue(func() chan os.Signal {
		f.jobs = newJobControl(console)
		return catchSignals()
	})
	go f.Signals() // it takes most of a millisecond, as reading the settings does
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

// UntilSignal runs a slow step, and cancels it if a signal comes. The step may succeed all the same.
func (f *Foreground) UntilSignal(step func() error, cancel func()) (caught os.Signal, err error) {
	done := make(chan error)
	go func() { done <- step() }()
	select {
	case err = <-done:
		return nil, err
	case caught = <-f.Signals():
		cancel()
		return caught, <-done
	}
}

// Close waits for the reader of standard error, as any program does, unless a signal comes. After a Ctrl-C it may not return.
func (f *Foreground) Close(lines *queue.Queue) {
	const moment = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// A signal that came as the command ended must not cost a reader that keeps up its last lines.
	if !lines.Flush(ctx, moment) {
		_, _ = f.UntilSignal(func() error { lines.Flush(ctx, math.MaxInt64); return nil }, cancel)
	}
	if f.console.Close(); f.ByCtrlC {
		dieOfCtrlC()
	}
}

// Supervise passes signals and job control on until the command ends. An early signal came just as it started.
func (f *Foreground) Supervise(send func(os.Signal) error, wait func() int, early os.Signal) int {
	f.console.Start()
	exited := make(chan int, 1)
	go func() { exited <- wait() }()
	signals := f.Signals()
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
			f.ByCtrlC = wasInterrupted && status == StatusAfter(os.Interrupt)
			return status
		case caught := <-signals:
			forward(caught)
		case <-jobs.stopRequests:
			jobs.requestStop()
		case <-jobs.continued:
			jobs.resume()
		case <-f.Stopped:
			jobs.followStop()
		}
	}
}
