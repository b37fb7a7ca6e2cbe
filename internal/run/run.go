package run

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/terminal"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/sandbox"
)

// The exit statuses that are not the command's own.
const (
	statusBlocked  = 123
	StatusFailed   = 125
	statusRefused  = 126
	StatusNotFound = 127
	statusSignaled = 128
)

// Options is what `egressbox run` was asked to do.
type Options struct {
	Dir   string
	Flags config.Flags
	// Args is the command, unless Script is set.
	Args   []string
	Script *string

	Name          string
	MetricsListen string
	Overlay       bool
	OverlayCopy   bool // with Overlay, and never overlayfs
	FailOnBlock   bool
	Quiet         bool
	Verbose       bool
	Version       string
}

// Scope loads the settings that these options lead to.
func (o Options) Scope() (*Scope, error) {
	flags := o.Flags
	if o.Overlay {
		flags.OtherConfining = append(flags.OtherConfining, "--overlay")
	}
	if o.FailOnBlock {
		flags.OtherConfining = append(flags.OtherConfining, "--fail-on-block")
	}
	return Load(o.Dir, flags)
}

// A run is one command on its way from the flags to its exit status.
type run struct {
	*Scope
	options Options
	id      string
	command []string

	console *terminal.Console
	notices *notices
	signals chan os.Signal
	// view is nil where no file view applies.
	view   *fileview.View
	egress *egress.Egress

	// cleanups run last to first, however the run ends.
	cleanups []func()
}

// Run runs the command, and returns the exit status. After an error, which the
// caller prints, the command has not started.
func Run(options Options) (int, error) {
	r := &run{options: options, id: fmt.Sprintf("%012x", rand.Uint64()>>16), command: options.Args}
	status, err := r.execute()
	interrupt, interrupted := errors.AsType[interruption](err)
	if interrupt.signal == os.Interrupt {
		r.endInterrupted()
	}
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	switch {
	case interrupted:
		return interrupt.status(), nil
	case errors.Is(err, sandbox.ErrNotFound):
		return StatusNotFound, err
	case errors.Is(err, sandbox.ErrNotExecutable), errors.Is(err, errRefused):
		return statusRefused, err
	case err != nil:
		return StatusFailed, err
	case status == 0 && options.FailOnBlock && r.notices.sawBlock():
		return statusBlocked, nil
	default:
		return status, nil
	}
}

func (r *run) atExit(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *run) execute() (status int, err error) {
	if r.console, err = terminal.Open(os.Stdin, os.Stdout, os.Stderr); err != nil {
		return 0, err
	}
	r.atExit(r.console.Close)
	r.notices = newNotices(r.console.Notice, r.options)
	// Each of the two takes most of a millisecond.
	var catching sync.WaitGroup
	catching.Go(func() { r.signals = catchSignals() })
	err = r.load()
	if catching.Wait(); err != nil {
		return 0, err
	}
	if err := r.openEgress(); err != nil {
		return 0, err
	}
	verdict, err := r.passGate()
	switch {
	case err != nil:
		return 0, err
	case r.isFullAccess():
		r.notices.warn("sandbox switched off: full-access (" + string(r.Settings.Isolation.Mode.Source) + ") confines nothing, and filters no traffic")
		return r.runUnconfined(r.command, r.hostEnvironment())
	case verdict.Outside:
		return r.runOutside(verdict)
	default:
		return r.runFiltered()
	}
}

func (r *run) load() error {
	folders, err := dirs.Find()
	if err != nil {
		return err
	}
	r.notices.warn(fileview.Recover(folders)...)
	if r.Scope, err = r.options.Scope(); err != nil {
		return err
	}
	r.notices.warn(r.Settings.Notices...)
	if r.view, err = r.Scope.view(r.options); err != nil {
		return err
	}
	if r.options.Script != nil {
		r.command = []string{r.shell(), "-c", *r.options.Script}
	}
	return nil
}

func (r *run) openEgress() (err error) {
	options := egress.Options{
		Settings: r.Settings, Dirs: r.Dirs, Terminal: r.console, Writable: r.sandboxCanWrite, NoSaving: r.whyNoSaving(),
		Sandbox: approvals.Sandbox{ID: r.id, Name: r.options.Name, Project: r.Project.Root, Command: r.command},
		Notify:  func(line string) { r.notices.warn(line) }, Observe: r.notices.observe,
	}
	if r.options.MetricsListen != "" {
		options.Metrics = metrics.New(r.options.Version)
		options.Metrics.Sandboxes(1)
		endpoint, err := api.ListenMetrics(r.options.MetricsListen, options.Metrics)
		if err != nil {
			return err
		}
		r.atExit(func() { endpoint.Close() })
		r.notices.hint("metrics at " + endpoint.URL() + "/metrics")
	}
	if r.egress, err = egress.New(options); err != nil {
		return err
	}
	r.atExit(r.egress.Close)
	return nil
}
