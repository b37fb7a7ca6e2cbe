package caller

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/egressbox/egressbox/internal/cli/descriptors"
	"github.com/egressbox/egressbox/internal/cli/job"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/live"
)

// An Execution is the caller's side of one command in another process's sandbox.
type Execution struct {
	// Hear gets the events and the questions. Sent is called once the owner has the
	// command, and Away around a suspension. None may wait, and all may be nil.
	Hear func(live.Message)
	Sent func()
	Away func(isAway bool)
	// Extra is closed once the owner has it.
	Extra descriptors.Set

	owner *Call
	job   *job.Foreground
	print func(line string)
	lines queue.Queue

	started chan struct{}
	// ended is closed once done is set.
	ended chan struct{}
	done  live.Done
	// shown holds the last lines from the owner, where the cause of a kill may have been already.
	shown []string
}

// NewExecution starts to catch signals.
func NewExecution(owner *Call, console job.Console, print func(line string)) *Execution {
	e := &Execution{owner: owner, job: job.New(console), print: print, started: make(chan struct{}), ended: make(chan struct{})}
	e.lines.Dropped = func(count int) {
		print(fmt.Sprintf("egressbox: %d lines were dropped, because nothing read them", count))
	}
	return e
}

// Print never waits for the reader of standard error.
func (e *Execution) Print(line string) { e.lines.Add(queue.Notice, func() { e.print(line) }) }

// Run returns once the command has ended, and its output is passed on.
func (e *Execution) Run(request live.Exec, stdin, stdout, stderr *os.File) live.Done {
	if err := e.run(request, stdin, stdout, stderr); err != nil {
		e.done = live.Done{Status: job.StatusFailed, Error: err.Error()}
	}
	return e.done
}

// Close is as in [job.Foreground]. The error says why the command did not start or was killed, unless a line has said so.
func (e *Execution) Close() error {
	if e.job.Close(&e.lines); e.done.Error != "" && !slices.Contains(e.shown, "egressbox: "+e.done.Error) {
		return errors.New(e.done.Error)
	}
	return nil
}

func (e *Execution) run(request live.Exec, stdin, stdout, stderr *os.File) error {
	outputs, err := newOutputs(stdout, stderr)
	if err != nil {
		return err
	}
	signals := e.job.Signals() // from here on, a signal is the command's
	var extra []*os.File
	request.Extra, extra = e.Extra.Split()
	if err := e.owner.Send(live.Message{Exec: &request}, append([]*os.File{stdin, outputs.stdout, outputs.stderr}, extra...)...); err != nil {
		return e.owner.Lost(err)
	}
	e.Extra.Close()
	if outputs.start(); e.Sent != nil {
		e.Sent()
	}
	go e.listen()

	var early os.Signal
	for waiting := true; waiting; {
		select {
		case early = <-signals:
			_ = e.signal(early) // the owner gives the start up
		case <-e.started:
			e.job.Supervise(e.signal, func() int { <-e.ended; return e.done.Status }, nil)
			waiting = false
		case <-e.ended:
			waiting = false
		}
	}
	e.job.ByCtrlC = e.job.ByCtrlC || early == os.Interrupt && e.done.Status == job.StatusAfter(early)
	// As for any program, a reader that stalls holds up our exit until a signal comes.
	select {
	case held := <-outputs.finish():
		for _, pipe := range held {
			e.owner.Discard(pipe)
		}
	case caught := <-signals:
		e.done.Status = job.StatusAfter(caught)
	}
	return nil
}

func (e *Execution) signal(signal os.Signal) error {
	if e.Away != nil && (signal == job.StopSignal || signal == job.ContinueSignal) {
		e.Away(signal == job.StopSignal)
	}
	number, _ := signal.(syscall.Signal)
	return e.owner.Send(live.Message{Signal: int(number)})
}

// listen never waits for a reader, so that the command's end is always heard.
func (e *Execution) listen() {
	defer close(e.ended)
	for {
		switch message, _, err := e.owner.Receive(); {
		case err != nil:
			e.done = live.Done{Status: job.StatusFailed, Error: e.owner.Lost(err).Error()}
			return
		case message.Done != nil:
			if e.done = *message.Done; e.done.Error != "" {
				e.done.Status = cmp.Or(e.done.Status, job.StatusFailed)
			}
			return
		case message.Started:
			e.started <- struct{}{} // unbuffered, so that run cannot take the end first
		case message.Stopped:
			select {
			case e.job.Stopped <- struct{}{}:
			default:
			}
		case message.Line != "":
			e.shown = append(e.shown[max(0, len(e.shown)-8):], message.Line)
			e.Print(message.Line)
		case e.Hear != nil:
			e.Hear(message)
		}
	}
}
