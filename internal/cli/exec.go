package cli

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/terminal"
)

// ExecOptions is what `egressbox exec` was asked to do.
type ExecOptions struct {
	Sandbox string
	// Command holds the arguments or the script, the folder and the variables.
	Command launch.Command
	Timeout time.Duration
	Reporting
}

// An execution is the caller's side of one command in another process's sandbox.
type execution struct {
	ExecOptions
	*call
	*foreground
	notices *notices
	feed    *report.Feed
	asking  *asking

	started chan struct{}
	// ended is closed once done is set.
	ended chan struct{}
	done  live.Done
	// shown holds the last lines from the owner, where the cause of a kill may have been already.
	shown []string
}

// Exec runs a command in a live sandbox, and returns the exit status. The error says why
// the command did not start, or why egressbox killed it.
func Exec(options ExecOptions) (int, error) {
	c, failure := dial(options.Sandbox)
	if failure == nil {
		_, _, failure = c.ask(live.Message{Hello: true})
	}
	if locations := options.Outputs.Locations(); failure == nil && len(locations) > 0 {
		if _, _, err := c.ask(live.Message{Check: live.Bytes(locations)}); err != nil {
			return StatusFailed, err
		}
	}
	files, err := openOutputs(options.Outputs, "", os.Stdin, os.Stdout, os.Stderr)
	var console *terminal.Console
	if failure = cmp.Or(err, failure); failure == nil {
		console, failure = terminal.OpenWith(ptyLoan{c, wordsOf(options.Command)}, os.Stdin, os.Stdout, os.Stderr)
	}
	if failure != nil {
		return failEarly(files, "", failure)
	}

	e := &execution{ExecOptions: options, call: c, foreground: newForeground(console), started: make(chan struct{}), ended: make(chan struct{})}
	e.notices = newNotices(console.Notice, options.Reporting)
	warn := func(line string) { e.notices.tell(launch.Warning, line) }
	e.feed = files.Feed(warn)
	e.feed.Started(c.info.ID, c.info.Name)
	if err := e.execute(files.WantsReport()); err != nil {
		e.done = live.Done{Status: StatusFailed, Error: err.Error()}
	}
	result := *cmp.Or(e.done.Report, new(report.Report{Incomplete: true}.With(nil)))
	result.Run, result.Name, result.Status, result.Error = c.info.ID, c.info.Name, e.done.Status, e.done.Error
	status := conclude(files, e.feed, result, warn)
	if e.close(e.notices); result.Error != "" && !slices.Contains(e.shown, "egressbox: "+result.Error) {
		return status, errors.New(result.Error)
	}
	return status, nil
}

// execute sets e.done, unless it fails.
func (e *execution) execute(wantsReport bool) error {
	stdin, stdout, stderr := e.console.Files()
	outputs, err := newOutputs(stdout, stderr)
	if err != nil {
		return err
	}
	e.asking = newAsking(e.call, e.console, e.feed)
	defer e.asking.close()
	request := live.Exec{
		Words: wordsOf(e.Command), Dir: []byte(e.Command.Dir), Env: live.Bytes(e.Command.Env), Timeout: e.Timeout,
		Quiet: e.Quiet, Verbose: e.Verbose, FailOnBlock: e.FailOnBlock, Report: wantsReport, Events: e.feed.IsOn(),
		Approves: e.console.Pty() != nil || e.feed.IsOn(), Connected: e.asking.told,
	}
	e.signals() // from here on, a signal is the command's
	if err := e.Send(live.Message{Exec: &request}, stdin, outputs.stdout, outputs.stderr); err != nil {
		return e.lost(err)
	}
	outputs.start()
	if request.Approves {
		go e.asking.follow()
	}
	go e.listen()

	var early os.Signal
	for waiting := true; waiting; {
		select {
		case early = <-e.signals():
			_ = e.signal(early) // the owner gives the start up
		case <-e.started:
			e.supervise(e.signal, func() int { <-e.ended; return e.done.Status }, nil)
			waiting = false
		case <-e.ended:
			waiting = false
		}
	}
	e.byCtrlC = e.byCtrlC || early == os.Interrupt && e.done.Status == statusAfter(early)
	// As for any program, a reader that stalls holds up our exit until a signal comes.
	select {
	case held := <-outputs.finish():
		for _, pipe := range held {
			e.discard(pipe)
		}
	case caught := <-e.signals():
		e.done.Status = statusAfter(caught)
	}
	return nil
}

func (e *execution) signal(signal os.Signal) error {
	if signal == stopSignal || signal == continueSignal {
		e.asking.setAway(signal == stopSignal)
	}
	number, _ := signal.(syscall.Signal)
	return e.Send(live.Message{Signal: int(number)})
}

// listen never waits for a reader, so that the command's end is always heard.
func (e *execution) listen() {
	defer close(e.ended)
	for {
		switch message, _, err := e.Receive(); {
		case err != nil:
			e.done = live.Done{Status: StatusFailed, Error: e.lost(err).Error()}
			return
		case message.Done != nil:
			if e.done = *message.Done; e.done.Error != "" {
				e.done.Status = cmp.Or(e.done.Status, StatusFailed)
			}
			return
		case message.Started:
			e.started <- struct{}{} // unbuffered, so that execute cannot take the end first
		case message.Stopped:
			select {
			case e.stopped <- struct{}{}:
			default:
			}
		case message.Line != "":
			e.shown = append(e.shown[max(0, len(e.shown)-8):], message.Line)
			e.notices.queue.Add(events.Notice, func() { e.console.Notice(message.Line) })
		case message.Notice != "":
			e.feed.Notice(message.Notice)
		case message.Event != nil:
			e.feed.Decision(*message.Event)
		case message.Dropped > 0:
			e.feed.Dropped(message.Dropped)
		default:
			e.asking.hear(message)
		}
	}
}

func wordsOf(command launch.Command) live.Words {
	if command.Script != nil {
		return live.Words{Args: [][]byte{[]byte(*command.Script)}, IsScript: true}
	}
	return live.Words{Args: live.Bytes(command.Args)}
}

// A ptyLoan is the [terminal.PtySource] for one command.
type ptyLoan struct {
	*call
	words live.Words
}

func (l ptyLoan) OpenPty() (master, slave *os.File, err error) {
	reply, files, err := l.ask(live.Message{Pty: &l.words})
	if err != nil || len(files) != 2 {
		return nil, nil, cmp.Or(err, errors.New("the sandbox sent none"))
	}
	slave, err = named(files[1], reply.PtyName)
	return files[0], slave, err
}

func (l ptyLoan) ReturnPty(master *os.File) { l.discard(master) }

// discard gives the owner an output that a background process may still write to.
func (c *call) discard(output *os.File) {
	defer output.Close()
	_ = c.Send(live.Message{Discard: true}, output) // without an owner there is no such process
}
