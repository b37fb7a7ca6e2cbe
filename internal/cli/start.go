package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/egressbox/egressbox/internal/cli/job"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/printable"
)

// detachedVariable tells the process that `start` leaves behind from the one that the user called.
const detachedVariable = "EGRESSBOX_DETACHED"

// Start builds a sandbox that stays, and prints its id. Unless it is to stay attached, a new process then owns it.
func Start(options Options) (int, error) {
	_, isDetached := os.LookupEnv(detachedVariable)
	if !isDetached && !options.Attached {
		return startOwner()
	}
	os.Unsetenv(detachedVariable)
	files, err := openOutputs(options.Outputs, options.Dir)
	if err == nil && files.AnswersComeFrom(os.Stdin) {
		err = errors.New("start does not read --answers from standard input; pass another descriptor as /dev/fd/N")
	}
	if err != nil {
		return failEarly(files, options.Name, err)
	}
	var o *owner
	o = newOwner(options, files, func(line string) {
		// A host app that has died cannot show what the clean-up has to say.
		if _, err := fmt.Fprintln(os.Stderr, printable.Line(line)); err != nil && o.isListed() {
			o.entry.Hold(strings.TrimPrefix(line, "egressbox: "))
		}
	})
	status, killedBy, err := o.stay(isDetached)
	status = o.finish(status, killedBy, err)
	o.notices.queue.Flush(context.Background(), flushTimeout)
	return status, err
}

// stay returns once the sandbox is ending. The cause is nil if somebody wanted that.
func (o *owner) stay(isDetached bool) (status int, killedBy, err error) {
	wanted, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	var isOnItsOwn atomic.Bool
	go func() {
		if _, _ = io.Copy(io.Discard, os.Stdin); !isOnItsOwn.Load() {
			giveUp()
		}
	}()
	err = o.open(func(options *launch.Options) {
		options.Launching = func(box *launch.Sandbox) (context.Context, error) {
			o.inner = box
			o.endOnSignals(giveUp, isDetached)
			entry, ended, err := live.In(box.Dirs.State).Claim(o.describe())
			for _, line := range unshownNotices(ended) {
				o.notices.tell(launch.Warning, line)
			}
			if err == nil {
				o.listen(entry)
			}
			return wanted, err
		}
	})
	if err != nil {
		return 0, nil, err
	}
	if isDetached {
		o.sessions.change(func() { o.sessions.keeper = o.entry })
	}
	o.markReady()
	o.notices.queue.Flush(wanted, flushTimeout)
	o.events.Started(o.inner.ID, o.Name)
	fmt.Println(o.inner.ID)
	if isDetached {
		isOnItsOwn.Store(true)
		if err := leaveCaller(); err != nil {
			return 0, nil, err
		}
	}
	if o.Idle > 0 {
		o.sessions.endWhenIdle(o.Idle, o.inner.End)
	}
	select {
	case <-wanted.Done():
		o.inner.End(errStopped)
	case <-o.inner.Ending().Done():
	}
	cause := context.Cause(o.inner.Ending())
	if errors.Is(cause, errStopped) || errors.Is(cause, errIdle) {
		return 0, nil, nil
	}
	return job.StatusAfter(os.Kill), cause, nil
}

// endOnSignals catches even those that the caller ignores, or every later command would inherit that.
func (o *owner) endOnSignals(giveUp func(), isDetached bool) {
	ends, ignored := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(ignored, unheededSignals(isDetached)...)
	for _, caught := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		if signal.Ignored(caught) {
			signal.Notify(ignored, caught)
		} else {
			signal.Notify(ends, caught)
		}
	}
	go func() {
		<-ends
		giveUp()
		<-ends
		o.inner.Hurry(errStopped)
	}()
}
