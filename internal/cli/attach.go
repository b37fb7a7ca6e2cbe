package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/attach"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/terminal"
	"github.com/egressbox/egressbox/metrics"
)

// AttachOptions is what `egressbox attach` was asked to do.
type AttachOptions struct {
	Target attach.Target
	// ResolvConf is as in [attach.Options].
	ResolvConf string
	Name       string
	Flags      config.Flags
	Reporting
	MetricsListen string
	LogStdout     bool
	Version       string
	// Ready, if set, is called once the network is filtered. An error ends the filter.
	Ready func() error
}

// Attach filters a network until a signal comes or the target ends, and returns the exit status.
func Attach(options AttachOptions) (int, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Edits are followed without a hang-up, and losing a reader is no reason to close the network.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	files, err := openOutputs(options.Outputs, "")
	if err != nil {
		return StatusFailed, err
	}
	console, err := terminal.Open(os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return StatusFailed, err
	}
	defer console.Close()
	heard, feed := newAudience(files, options.Reporting, console.Notice)
	defer heard.notices.queue.Flush(context.Background(), flushTimeout)

	result := report.Report{Name: options.Name}
	if result.Run, err = options.filter(ctx, heard, feed, console); err != nil {
		result.Status, result.Error = StatusFailed, err.Error()
	} else if options.FailOnBlock && heard.notices.sawBlock() {
		result.Status = statusBlocked
	}
	return conclude(files, feed, result.With(heard.tally), func(line string) { heard.notices.tell(launch.Warning, line) }), err
}

func (o AttachOptions) filter(ctx context.Context, heard audience, feed *report.Feed, console *terminal.Console) (id string, _ error) {
	options := attach.Options{
		Target: o.Target, ResolvConf: o.ResolvConf, Name: o.Name, Flags: o.Flags,
		Approvers: []approvals.Approver{feed, console}, Observe: heard.observe, Notify: func(line string) { heard.tell(launch.Warning, line) },
	}
	if o.LogStdout {
		options.Recording.Lines = events.NewLines(os.Stdout)
		defer options.Recording.Lines.Flush()
	}
	var own *metrics.Collector
	if o.MetricsListen != "" {
		own = metrics.New(o.Version)
		own.Sandboxes(1)
		options.Recording.Metrics, options.Reloaded = own, own.Reloaded
	}
	filter, err := attach.Start(ctx, options)
	if err != nil {
		return "", err
	}
	defer filter.Close()
	// Only now, so that the port can be a probe that holds a pod's app back.
	if own != nil {
		endpoint, err := api.ListenMetrics(o.MetricsListen, own)
		if err != nil {
			return filter.ID, fmt.Errorf("%w; nothing gets out of the network until attach runs", err)
		}
		defer endpoint.Close()
		heard.tell(launch.Hint, "metrics at "+endpoint.URL()+"/metrics")
	}
	feed.Started(filter.ID, o.Name)
	heard.notices.queue.Flush(ctx, flushTimeout)
	if said := fmt.Sprintf("filtering %s as %s", DescribeTarget(o.Target), filter.ID); o.LogStdout {
		// Whoever reads the log expects JSON alone.
		line, _ := json.Marshal(map[string]string{"attached": said}) // it is text
		fmt.Println(string(line))
	} else {
		fmt.Println(said)
	}
	if o.Ready != nil {
		if err := o.Ready(); err != nil {
			return filter.ID, err
		}
	}
	if err := filter.Wait(ctx); err != nil {
		return filter.ID, err
	}
	if ctx.Err() != nil {
		heard.tell(launch.Hint, "the rules stay, so nothing gets out; attach again, or take them off with --remove")
	}
	return filter.ID, nil
}

// DescribeTarget names a network for the user.
func DescribeTarget(target attach.Target) string {
	switch {
	case target.Self:
		return "this network namespace"
	case target.Interface != "":
		return "the clients behind " + printable.Line(target.Interface)
	case target.Netns != "":
		return "the network at " + printable.Line(target.Netns)
	default:
		return fmt.Sprintf("the network of process %d", target.PID)
	}
}
