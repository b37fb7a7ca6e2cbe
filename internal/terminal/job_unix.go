//go:build unix

package terminal

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// watchSignals needs r.mu.
func (r *relay) watchSignals() {
	signals := make(chan os.Signal, 8)
	r.signals = signals
	signal.Notify(signals, unix.SIGWINCH, unix.SIGCONT, unix.SIGTSTP)
	r.workers.Go(func() {
		for {
			select {
			case <-r.closing.Done():
				// Stop waits for the runtime to go idle, which the exit need not do.
				go signal.Stop(signals)
				return
			case received := <-signals:
				r.handle(received)
			}
		}
	})
}

func (r *relay) handle(received os.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch received {
	case unix.SIGTSTP:
		// We stop when the command does, and it may choose not to.
		_ = unix.IoctlSetInt(r.master, unix.TIOCSIG, int(unix.SIGTSTP))
	case unix.SIGCONT:
		if !r.paused {
			r.device.applied = unix.Termios{} // the shell has set its own modes meanwhile
		}
	}
	r.followSize()
	r.wake()
}

func (r *relay) Signal(sent os.Signal) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if sent != unix.SIGINT && sent != unix.SIGQUIT {
		return false
	}
	group, err := foregroundGroup(r.master)
	return err == nil && group > 0 && unix.IoctlSetInt(r.master, unix.TIOCSIG, int(sent.(syscall.Signal))) == nil
}

// yieldToShell stops a background job that is about to draw as if it had the
// terminal, as the kernel stops `vim &`. It does so once, so that bg and kill
// still work. It needs r.mu.
func (r *relay) yieldToShell() {
	if !r.wasInBackground || r.yielded || !r.device.exclusive || !r.device.controlling || r.isClosing() {
		return
	}
	if modes, err := getTermios(r.master); err != nil || isCooked(modes) {
		return
	}
	r.yielded = true
	_ = unix.Kill(0, unix.SIGTTOU)
	time.Sleep(tick) // another thread may take the signal, and stop this one a little later
	r.followModes()
}

func (r *relay) Suspend() {
	// The session leader's own group has no shell above it to continue it.
	if session, err := unix.Getsid(0); err != nil || session == unix.Getpgrp() || !r.device.controlling {
		return
	}
	// An open question goes first, or the command could hide it by stopping.
	select {
	case r.deviceLock <- struct{}{}:
		defer func() { <-r.deviceLock }()
	case <-r.closing.Done():
		return
	}
	r.pause()
	defer r.resume()
	// Unless we had the keyboard, Ctrl-Z has reached the rest of the job already,
	// and a command that stopped itself has no claim to stop other programs.
	wholeJob := r.device.raw.Load()
	r.device.print(r.screen.undo())
	r.device.restore()

	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	signal.Ignore(unix.SIGTSTP)
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	// Go cannot give SIGTSTP its default action back.
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	<-continued

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.signals != nil {
		signal.Notify(r.signals, unix.SIGTSTP)
	}
	r.followSize()
	if r.device.inForeground() {
		r.device.print(r.screen.redo())
	}
}
