package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/cli/descriptors"
	"github.com/egressbox/egressbox/internal/cli/job"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/report"
)

// What follows is the owner's side of exec, publish and stop.

// settleTime is how long a report waits for its command's connections to end.
const settleTime = 250 * time.Millisecond

var (
	errStopped    = errors.New("the sandbox was stopped")
	errTimedOut   = errors.New("the command's time was up")
	errCallerGone = errors.New("exec has gone")
)

func (o *owner) listen(entry *live.Entry) {
	o.entry = entry
	go func() {
		for {
			conn, err := entry.Accept()
			if err != nil {
				return
			}
			go o.serveCall(conn)
		}
	}()
}

// serveCall ignores a failure to send, since the next receive fails too.
func (o *owner) serveCall(conn *live.Conn) {
	defer conn.Close()
	var pty *os.File
	defer func() { pty.Close() }()
	for {
		message, files, err := conn.Receive()
		if err == nil && message.Stop {
			o.serveStop(conn)
			return
		}
		if <-o.ready; err == nil {
			err = context.Cause(o.inner.Ending())
		}
		switch {
		case err != nil:
		case message.Exec != nil && len(message.Exec.Args) > 0 && len(files) >= 3:
			var extra descriptors.Set
			if extra, err = descriptors.Place(message.Exec.Extra, files[3:]); err == nil {
				o.serveExec(newSession(conn, *message.Exec), append(files[:3:3], pty), extra)
				return
			}
		case message.Publish != nil:
			port, err := o.box.Publish(message.Publish[0], message.Publish[1])
			_ = conn.Send(live.Message{Done: &live.Done{Port: port, Error: textOf(err)}})
		case message.Pty != nil && len(message.Pty.Args) > 0 && pty == nil:
			pty, err = o.lendPty(conn, commandOf(*message.Pty))
		case message.Hello:
			_ = conn.Send(live.Message{OK: true})
		case message.Check != nil:
			if err = o.checkHidden(live.Strings(message.Check)); err == nil {
				_ = conn.Send(live.Message{OK: true})
			}
		default:
			err = errors.New("the sandbox does not know that call; it may have been started by another version of egressbox")
		}
		if fdpass.Close(files); err != nil {
			_ = conn.Send(live.Message{Done: &live.Done{Error: err.Error()}})
			return
		}
	}
}

func commandOf(words live.Words) launch.Command {
	command := launch.Command{Args: live.Strings(words.Args)}
	if words.IsScript {
		command.Script = &command.Args[0]
	}
	return command
}

func (o *owner) lendPty(conn *live.Conn, command launch.Command) (slave *os.File, err error) {
	master, slave, err := o.inner.OpenPty(command)
	if err != nil {
		return nil, err
	}
	defer master.Close()
	return slave, conn.Send(live.Message{OK: true, PtyName: slave.Name()}, master, slave)
}

// checkHidden refuses, because a live sandbox can be given no further mask.
func (o *owner) checkHidden(paths []string) error {
	for _, path := range paths {
		if o.inner.CanSee(path) {
			return fmt.Errorf("the sandbox can reach %s, so no report or events can go there; choose a file outside the project and the granted folders, or a pipe as /dev/fd/N", path)
		}
	}
	return nil
}

// serveStop returns only if the caller gives up. Otherwise that learns of our exit from the socket.
func (o *owner) serveStop(conn *live.Conn) {
	s := newSession(conn, live.Exec{})
	s.staysOn = true
	_ = conn.Send(live.Message{OK: true})
	o.sessions.add(s)
	defer o.sessions.remove(s)
	o.inner.End(errStopped)
	_, _, _ = conn.Receive()
	o.inner.Hurry(errStopped)
}

// serveExec takes three streams and a terminal, which may be nil.
func (o *owner) serveExec(s *session, files []*os.File, extra descriptors.Set) {
	request := s.request
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	if request.Timeout > 0 {
		defer time.AfterFunc(request.Timeout, func() { cancel(errTimedOut) }).Stop()
	}
	launching, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stopped := make(chan struct{}, 1)
	cmd := o.command(ctx, commandOf(request.Words), func(command *launch.Command) {
		// Not as Cmd.Env, which would leave out what this process happens to have too.
		command.Env, command.Terminal, command.Stopped = live.Strings(request.Env), files[3], stopped
		command.Observe, command.Notify, command.Launching, command.ExtraFiles = s.observe, s.tell, launching, extra
		command.OnlyBlocks = !request.Report && !request.Events && !request.Verbose
	})
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = string(request.Dir), files[0], files[1], files[2]

	o.sessions.add(s)
	tried, hungUp := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(hungUp)
		defer cancel(errCallerGone)
		o.obey(s, func(signal syscall.Signal) {
			// The command may be running before Start returns, and must then get the signal, not be killed.
			giveUp(interruption{signal})
			<-tried
			_ = cmd.Signal(signal) // it fails only if the command is not running
		})
	}()
	err := cmd.Start()
	close(tried)
	fdpass.Close(files)
	extra.Close()
	done := live.Done{Status: statusOfFailure(err)}
	if err == nil {
		s.send(2*queue.Notice, live.Message{Started: true})
		go func() {
			for {
				select {
				case <-stopped:
					s.send(queue.Notice, live.Message{Stopped: true})
				case <-hungUp:
					return
				}
			}
		}()
		done.Status, err = await(cmd)
	}
	o.answerExec(s, done, err)
	<-hungUp
}

// An interruption is a signal that came before the command had started.
type interruption struct{ syscall.Signal }

func (i interruption) Error() string { return i.String() }

// obey does what the caller says until it hangs up.
func (o *owner) obey(s *session, signal func(syscall.Signal)) {
	for {
		message, files, err := s.conn.Receive()
		switch {
		case err != nil:
			return
		case message.Signal != 0:
			signal(syscall.Signal(message.Signal))
		case message.Connected != nil:
			o.sessions.change(func() { s.connected.Store(*message.Connected) })
		case message.Answer != nil:
			go s.answer(*message.Answer) // a save may wait for a lock
		case message.Discard && len(files) == 1:
			o.inner.Discard(files[0])
			continue
		}
		fdpass.Close(files)
	}
}

// answerExec takes the error of a command that did not start, or the cause for which it was killed.
func (o *owner) answerExec(s *session, done live.Done, err error) {
	if signal, was := errors.AsType[interruption](err); was {
		done.Status, err = job.StatusAfter(signal.Signal), nil
	} else if errors.Is(err, errTimedOut) {
		done.Status, err = statusTimedOut, fmt.Errorf("the command was killed after its --timeout of %v", s.request.Timeout)
	} else if done.Status == 0 && (s.request.FailOnBlock || o.FailOnBlock) && s.notices.sawBlock() {
		done.Status = statusBlocked
	}
	if s.tally != nil {
		settling, cancel := context.WithTimeout(context.Background(), settleTime)
		defer cancel()
		s.tally.Settle(settling)
	}
	o.sessions.change(func() { s.isLeaving = true })
	defer o.sessions.remove(s)
	if done.Error = textOf(err); s.tally != nil {
		done.Report = live.Encode(report.Report{}.With(s.tally))
	}
	s.sendLast(done)
	s.notices.queue.Flush(context.Background(), flushTimeout)
}
