//go:build unix

package job

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var forwardedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}

// These go to the command as egressbox is suspended, and as it goes on.
var StopSignal, ContinueSignal os.Signal = syscall.SIGSTOP, syscall.SIGCONT

// jobControl stops and continues egressbox together with the command.
type jobControl struct {
	console Console
	send    func(os.Signal) error
	// These get SIGTSTP and SIGCONT, unless the console relays job control to a pty.
	stopRequests, continued chan os.Signal
	requested               bool
}

func newJobControl(console Console) *jobControl {
	jobs := &jobControl{console: console, stopRequests: make(chan os.Signal, 1), continued: make(chan os.Signal, 1)}
	if console.Pty() == nil && !signal.Ignored(syscall.SIGTSTP) {
		signal.Notify(jobs.continued, syscall.SIGCONT)
		signal.Notify(jobs.stopRequests, syscall.SIGTSTP)
	}
	return jobs
}

func (j *jobControl) requestStop() { j.requested = j.send(syscall.SIGTSTP) == nil }

func (j *jobControl) followStop() {
	switch {
	case j.console.Pty() != nil:
		j.suspendSandbox()
		j.console.Suspend()
		j.resume()
	case j.requested:
		j.suspendSandbox()
		// The SIGCONT that wakes us leads to resume.
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	default:
		// The command stopped itself, and no shell is there to continue us.
	}
}

// suspendSandbox stops what has left the command's process group too, since nothing would watch over it.
func (j *jobControl) suspendSandbox() { _ = j.send(StopSignal) }

func (j *jobControl) resume() {
	j.requested = false
	_ = j.send(ContinueSignal) // it fails only once the command has ended
}

// dieOfCtrlC ends a foreground job by SIGINT, and otherwise returns. A shell
// leaves its loop or script only if the child died of that signal.
func dieOfCtrlC() {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return
	}
	defer tty.Close()
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	if own, _ := unix.Getpgid(0); err != nil || foreground != own {
		return
	}
	signal.Reset(syscall.SIGINT)
	if syscall.Kill(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}
