// Package cli holds what belongs to a user at a terminal: signals, job control, notices and their
// hints, explain and dry-run. Its `run`, `start` and `exec` are built on package egressbox.
package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/cli/descriptors"
	"github.com/egressbox/egressbox/internal/cli/job"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/headstart"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/terminal"
	"github.com/egressbox/egressbox/internal/workspace"
)

// Options is what `egressbox run` or `start` was asked to do.
type Options struct {
	Dir, Name string
	Flags     config.Flags
	Command   launch.Command
	Overlay   launch.Overlay
	Continue  string
	// PassFDs are the values of --pass-fd.
	PassFDs []int
	Reporting

	MetricsListen string
	Version       string

	// SignIn is for login.
	SignIn *launch.SignIn

	// These two are for start.
	Idle     time.Duration
	Attached bool
}

// Reporting holds the flags that say who hears of what.
type Reporting struct {
	Outputs                     report.Paths
	FailOnBlock, Quiet, Verbose bool
}

// Scope loads the settings that these options lead to.
func (o Options) Scope() (*workspace.Scope, error) { return workspace.Load(o.Dir, o.flags()) }

func (o Options) flags() config.Flags {
	flags := o.Flags
	if flags.Outputs = o.Outputs.Locations(); o.Overlay != launch.NoOverlay {
		flags.OtherConfining = append(flags.OtherConfining, "--overlay")
	}
	if o.FailOnBlock {
		flags.OtherConfining = append(flags.OtherConfining, "--fail-on-block")
	}
	return flags
}

// Run runs the command, and returns the exit status. After an error, which the
// caller prints, the command has not started.
func Run(options Options) (int, error) {
	extra, unpassed, extraErr := descriptors.Take(options.PassFDs, options.Command.Args, options.Command.Script)
	files, err := openOutputs(options.Outputs, options.Dir, append(descriptors.Set{os.Stdin, os.Stdout, os.Stderr}, extra...)...)
	var console *terminal.Console
	if err = cmp.Or(err, extraErr); err == nil {
		console, err = terminal.Open(os.Stdin, os.Stdout, os.Stderr)
	}
	if err != nil {
		return failEarly(files, options.Name, err)
	}
	f := job.New(console)
	o := newOwner(options, files, console.Notice)
	for _, line := range unpassed {
		o.tell(launch.Hint, line)
	}
	status, killedBy, err := o.run(f, console, extra)
	if errors.Is(killedBy, errStopped) { // any other cause has had its notice
		o.notices.tell(launch.Warning, "this run was ended by egressbox stop")
	}
	status = o.finish(status, killedBy, err)
	f.Close(&o.notices.queue)
	return status, err
}

func (o *owner) run(f *job.Foreground, console *terminal.Console, extra descriptors.Set) (status int, killedBy, err error) {
	launching, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	err = o.open(func(options *launch.Options) {
		options.SignIn = o.SignIn
		options.Main, options.Approvers = &o.Command, append(options.Approvers, console)
		options.Launching = func(box *launch.Sandbox) (context.Context, error) {
			o.register(box)
			f.Signals()
			return launching, nil
		}
	})
	if err != nil {
		return 0, nil, err
	}
	cmd := o.command(context.Background(), o.Command, func(command *launch.Command) {
		command.Terminal, command.Stopped, command.ExtraFiles = console.Pty(), f.Stopped, extra
		command.LastOutput = console.LastOutput
	})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = console.Files()
	switch early, err := f.UntilSignal(cmd.Start, giveUp); {
	case err == nil:
		o.markReady()
		headstart.End() // the command may have needed no launcher
		extra.Close()
		status = f.Supervise(cmd.Signal, func() int { status, killedBy = await(cmd); return status }, early)
		return status, killedBy, nil
	case early != nil:
		f.ByCtrlC = early == os.Interrupt
		return job.StatusAfter(early), nil, nil
	default:
		return 0, nil, err
	}
}
