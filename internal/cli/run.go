// Package cli holds what belongs to a user at a terminal: signals, job control,
// notices and their hints, explain and dry-run. Its `run` is built on package egressbox.
package cli

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/terminal"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/sandbox"
)

// The exit statuses that are not the command's own.
const (
	statusBlocked  = 123
	StatusFailed   = 125
	statusRefused  = 126
	statusNotFound = 127
	statusSignaled = 128
)

// Options is what `egressbox run` was asked to do.
type Options struct {
	Dir, Name string
	Flags     config.Flags
	Command   launch.Command
	Overlay   launch.Overlay

	MetricsListen string
	FailOnBlock   bool
	Quiet         bool
	Verbose       bool
	Version       string
}

// Scope loads the settings that these options lead to.
func (o Options) Scope() (*workspace.Scope, error) { return workspace.Load(o.Dir, o.flags()) }

func (o Options) flags() config.Flags {
	flags := o.Flags
	if o.Overlay != launch.NoOverlay {
		flags.OtherConfining = append(flags.OtherConfining, "--overlay")
	}
	if o.FailOnBlock {
		flags.OtherConfining = append(flags.OtherConfining, "--fail-on-block")
	}
	return flags
}

// A run is one command on its way from the flags to its exit status.
type run struct {
	Options
	console *terminal.Console
	notices *notices
	// signals waits until they are being caught.
	signals func() chan os.Signal
	stopped chan struct{}
	// byCtrlC says that SIGINT is what ended the command, or its launch.
	byCtrlC bool
}

// Run runs the command, and returns the exit status. After an error, which the
// caller prints, the command has not started.
func Run(options Options) (int, error) {
	console, err := terminal.Open(os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return StatusFailed, err
	}
	r := &run{Options: options, console: console, notices: newNotices(console.Notice, options), signals: sync.OnceValue(catchSignals), stopped: make(chan struct{}, 1)}
	go r.signals() // it takes most of a millisecond, as reading the settings does
	status, err := r.execute()
	r.flushNotices()
	if console.Close(); r.byCtrlC {
		dieOfCtrlC()
	}
	switch {
	case errors.Is(err, egressbox.ErrNotFound):
		return statusNotFound, err
	case errors.Is(err, sandbox.ErrNotExecutable), errors.Is(err, egressbox.ErrRefused):
		return statusRefused, err
	case err != nil:
		return StatusFailed, err
	case status == 0 && options.FailOnBlock && r.notices.sawBlock():
		return statusBlocked, nil
	default:
		return status, nil
	}
}

func (r *run) execute() (status int, err error) {
	var collector events.Metrics
	if r.MetricsListen != "" {
		own := metrics.New(r.Version)
		own.Sandboxes(1)
		endpoint, err := api.ListenMetrics(r.MetricsListen, own)
		if err != nil {
			return 0, err
		}
		defer endpoint.Close()
		collector = own
		r.notices.tell(launch.Hint, "metrics at "+endpoint.URL()+"/metrics")
	}
	launching, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	ctx := launch.WithAdjustment(context.Background(), func(o *launch.Options) {
		o.Flags, o.Overlay, o.Metrics = r.flags(), r.Overlay, collector
		o.Approver, o.Terminal, o.Stopped = r.console, r.console.Pty(), r.stopped
		o.Observe, o.Notify = r.notices.observe, r.notices.tell
		o.Launching = func() context.Context { r.signals(); return launching }
	})
	box, err := egressbox.Start(ctx, egressbox.Config{Dir: r.Dir, Name: r.Name})
	if err != nil {
		return 0, err
	}
	defer box.Close()
	var cmd *egressbox.Cmd
	if args := r.Command.Args; r.Command.Script == nil {
		cmd = box.Command(ctx, args[0], args[1:]...)
	} else {
		cmd = box.Shell(ctx, *r.Command.Script)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = r.console.Files()
	switch early, err := r.untilSignal(cmd.Start, giveUp); {
	case err == nil:
		return r.supervise(cmd, early), nil
	case early != nil:
		r.byCtrlC = early == os.Interrupt
		return statusAfter(early), nil
	default:
		return 0, err
	}
}
