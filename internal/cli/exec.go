package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/cli/caller"
	"github.com/egressbox/egressbox/internal/cli/descriptors"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/terminal"
	"github.com/egressbox/egressbox/policy"
)

// ExecOptions is what `egressbox exec` was asked to do.
type ExecOptions struct {
	Sandbox string
	// Command holds the arguments or the script, the folder and the variables.
	Command launch.Command
	Timeout time.Duration
	PassFDs []int
	Reporting
}

// Exec runs a command in a live sandbox, and returns the exit status. The error says why
// the command did not start, or why egressbox killed it.
func Exec(options ExecOptions) (int, error) {
	extra, unpassed, extraErr := descriptors.Take(options.PassFDs, options.Command.Args, options.Command.Script)
	c, failure := dial(options.Sandbox)
	if failure == nil {
		_, _, failure = c.Ask(live.Message{Hello: true})
	}
	if locations := options.Outputs.Locations(); failure == nil && len(locations) > 0 {
		if _, _, err := c.Ask(live.Message{Check: live.Bytes(locations)}); err != nil {
			return StatusFailed, err
		}
	}
	files, err := openOutputs(options.Outputs, "", append(descriptors.Set{os.Stdin, os.Stdout, os.Stderr}, extra...)...)
	var console *terminal.Console
	if failure = cmp.Or(err, failure, extraErr); failure == nil {
		console, failure = terminal.OpenWith(ptyLoan{c, wordsOf(options.Command)}, os.Stdin, os.Stdout, os.Stderr)
	}
	if failure != nil {
		return failEarly(files, "", failure)
	}
	for _, line := range unpassed {
		if !options.Quiet {
			console.Notice("egressbox: " + line)
		}
	}
	return options.execute(c, console, files, extra)
}

func (o ExecOptions) execute(c *caller.Call, console *terminal.Console, files *report.Files, extra descriptors.Set) (int, error) {
	e := caller.NewExecution(c, console, console.Notice)
	e.Extra = extra
	warn := func(line string) { e.Print("egressbox: " + line) }
	feed := files.Feed(warn)
	feed.Started(c.Info.ID, c.Info.Name)
	asking := newAsking(c, console, feed)
	e.Away, e.Hear = asking.setAway, func(message live.Message) {
		var event policy.Event
		switch {
		case message.Notice != "":
			feed.Notice(message.Notice)
		case json.Unmarshal(message.Event, &event) == nil:
			feed.Decision(event)
		case message.Dropped > 0:
			feed.Dropped(message.Dropped)
		default:
			asking.hear(message)
		}
	}
	request := live.Exec{
		Words: wordsOf(o.Command), Dir: []byte(o.Command.Dir), Env: live.Bytes(o.Command.Env), Timeout: o.Timeout,
		Quiet: o.Quiet, Verbose: o.Verbose, FailOnBlock: o.FailOnBlock, Report: files.WantsReport(), Events: feed.IsOn(),
		Approves: console.Pty() != nil || feed.IsOn(), Connected: asking.told,
	}
	if request.Approves {
		e.Sent = func() { go asking.follow() }
	}
	stdin, stdout, stderr := console.Files()
	done := e.Run(request, stdin, stdout, stderr)
	asking.close()
	var result report.Report
	if json.Unmarshal(done.Report, &result) != nil {
		result = report.Report{Incomplete: true}.With(nil)
	}
	result.Run, result.Name, result.Status, result.Error = c.Info.ID, c.Info.Name, done.Status, done.Error
	status := conclude(files, feed, result, warn)
	return status, e.Close()
}

func wordsOf(command launch.Command) live.Words {
	if command.Script != nil {
		return live.Words{Args: [][]byte{[]byte(*command.Script)}, IsScript: true}
	}
	return live.Words{Args: live.Bytes(command.Args)}
}

// A ptyLoan is the [terminal.PtySource] for one command.
type ptyLoan struct {
	*caller.Call
	words live.Words
}

func (l ptyLoan) OpenPty() (master, slave *os.File, err error) {
	reply, files, err := l.Ask(live.Message{Pty: &l.words})
	if err != nil || len(files) != 2 {
		return nil, nil, cmp.Or(err, errors.New("the sandbox sent none"))
	}
	slave, err = named(files[1], reply.PtyName)
	return files[0], slave, err
}

func (l ptyLoan) ReturnPty(master *os.File) { l.Discard(master) }
