package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/metrics"
)

// flushTimeout is how long a reader that takes nothing may hold up the end of a sandbox.
const flushTimeout = 5 * time.Second

// An owner is the process that holds a sandbox, for `run` or for `start`.
type owner struct {
	Options
	audience
	files    *report.Files
	events   *report.Feed
	sessions sessions

	metrics *api.Endpoint
	box     *egressbox.Sandbox
	inner   *launch.Sandbox
	// registering ends once entry is set, or stays nil.
	registering sync.WaitGroup
	entry       *live.Entry
	// ready is closed once callers may use box, or have to hear that it has failed.
	ready     chan struct{}
	markReady func()
}

func newOwner(options Options, files *report.Files, print func(string)) *owner {
	o := &owner{Options: options, files: files, ready: make(chan struct{})}
	o.markReady = sync.OnceFunc(func() { close(o.ready) })
	o.audience, o.events = newAudience(files, options.Reporting, print)
	return o
}

// openOutputs distrusts the project around dir, which no run may have recorded yet.
func openOutputs(paths report.Paths, dir string, streams ...*os.File) (*report.Files, error) {
	var trust hosttrust.Record
	if len(paths.Locations()) > 0 {
		place, err := workspace.Locate(dir, config.Flags{})
		if err != nil {
			place, err = workspace.Locate("", config.Flags{}) // nothing will run, and the report is to say why
		}
		if err != nil {
			return &report.Files{}, err
		}
		trust = place.Request.Trust
	}
	return paths.Open(trust, streams...)
}

// failEarly reports a failure from before there was a sandbox, to those of the files that could be opened.
func failEarly(files *report.Files, name string, err error) (int, error) {
	warn := func(line string) { fmt.Fprintln(os.Stderr, printable.Line("egressbox: "+line)) }
	return conclude(files, files.Feed(warn), report.Report{Name: name, Status: StatusFailed, Error: err.Error()}.With(nil), warn), err
}

// open reads the settings, and builds the sandbox unless adjust gives it a main command.
func (o *owner) open(adjust func(*launch.Options)) (err error) {
	var collector events.Metrics
	if o.MetricsListen != "" {
		own := metrics.New(o.Version)
		own.Sandboxes(1)
		if o.metrics, err = api.ListenMetrics(o.MetricsListen, own); err != nil {
			return err
		}
		collector = own
		o.tell(launch.Hint, "metrics at "+o.metrics.URL()+"/metrics")
	}
	ctx := launch.WithAdjustment(context.Background(), func(options *launch.Options) {
		options.Flags, options.Overlay, options.Continue, options.Metrics = o.flags(), o.Overlay, o.Continue, collector
		options.Approvers, options.Observe = []approvals.Approver{o.events, &o.sessions}, o.observe
		options.Notify = func(level launch.Level, line string) {
			o.tell(level, line)
			o.sessions.tell(level, line)
		}
		adjust(options)
	})
	o.box, err = egressbox.Start(ctx, egressbox.Config{Dir: o.Dir, Name: o.Name})
	return err
}

func (o *owner) command(ctx context.Context, command launch.Command, adjust func(*launch.Command)) *egressbox.Cmd {
	if ctx = launch.WithAdjustment(ctx, adjust); command.Script != nil {
		return o.box.Shell(ctx, *command.Script)
	}
	return o.box.Command(ctx, command.Args[0], command.Args[1:]...)
}

func (o *owner) describe() live.Info {
	const maxWords, maxWord = 32, 256
	words := o.inner.ShownCommand()
	shown := []string{}
	for _, word := range words[:min(len(words), maxWords)] {
		shown = append(shown, word[:min(len(word), maxWord)])
	}
	return live.Info{ID: o.inner.ID, Name: o.Name, Project: o.inner.Project.Root, Command: shown, StartedAt: time.Now(), PID: os.Getpid()}
}

// register lists a run while its sandbox is being built. One that cannot be listed runs all the same.
func (o *owner) register(box *launch.Sandbox) {
	o.inner = box
	o.events.Started(box.ID, o.Name)
	info, registry := o.describe(), live.In(box.Dirs.State)
	o.registering.Go(func() {
		entry, err := registry.Register(info)
		if err != nil {
			o.tell(launch.Detail, "exec, ps and stop cannot find this run: "+err.Error())
			return
		}
		o.listen(entry)
		_, ended, _ := registry.List() // the next command that needs the list says why it cannot be had
		for _, line := range unshownNotices(ended) {
			o.notices.tell(launch.Warning, line)
		}
	})
}

// unshownNotices returns the notices that nobody has been shown.
func unshownNotices(ended []live.Ended) (lines []string) {
	for _, each := range ended {
		for _, notice := range each.Notices {
			lines = append(lines, printable.Line(fmt.Sprintf("from the sandbox %s, which has ended: %s", each.Label(), notice)))
		}
	}
	return lines
}

// isListed reports whether entry may be used.
func (o *owner) isListed() bool {
	select {
	case <-o.ready:
		return o.entry != nil
	default:
		return false
	}
}

// finish closes the sandbox, tells everybody how it ended, and returns the exit status. With err, nothing has run.
func (o *owner) finish(status int, killedBy, err error) int {
	if o.box != nil {
		_ = o.box.Close() // it fails only for the functions of a Config
	}
	o.markReady()
	o.registering.Wait()
	if o.metrics != nil {
		o.metrics.Close()
	}
	if err != nil {
		status = statusOfFailure(err)
	} else if status == 0 && o.FailOnBlock && o.notices.sawBlock() {
		status = statusBlocked
	}
	result := report.Report{Name: o.Name, Status: status, Error: textOf(cmp.Or(err, killedBy))}
	if o.inner != nil {
		result.Run = o.inner.ID
	}
	warn := func(line string) {
		o.notices.tell(launch.Warning, line)
		o.sessions.tell(launch.Warning, line)
	}
	status = conclude(o.files, o.events, result.With(o.tally), warn)
	o.sessions.dismiss(func() {
		if o.Attached {
			o.notices.queue.Flush(context.Background(), flushTimeout)
		}
		if o.entry != nil {
			o.entry.Close()
		}
	})
	return status
}

// conclude writes the report and the last event. A job whose report is lost has not succeeded.
func conclude(files *report.Files, feed *report.Feed, result report.Report, warn func(string)) (status int) {
	if err := files.Write(result); err != nil {
		warn(err.Error())
		result.Status = cmp.Or(result.Status, StatusFailed)
	}
	if feed.Exit(result.Status, result.Error); !feed.Queue.Flush(context.Background(), flushTimeout) {
		warn(fmt.Sprintf("%d events were not written, because nothing read them", feed.Queue.Close()))
	}
	return result.Status
}
