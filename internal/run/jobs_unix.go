//go:build unix

package run

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/egressbox/egressbox/internal/terminal"
	"github.com/egressbox/egressbox/sandbox"
)

var forwardedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}

// jobControl stops and continues egressbox together with the command.
type jobControl struct {
	console *terminal.Console
	box     *sandbox.Sandbox
	// stopRequests gets SIGTSTP, unless the console relays it to a pty.
	stopRequests chan os.Signal
	requested    bool
}

func newJobControl(console *terminal.Console, box *sandbox.Sandbox) *jobControl {
	jobs := &jobControl{console: console, box: box, stopRequests: make(chan os.Signal, 1)}
	if console.Pty() == nil && !signal.Ignored(syscall.SIGTSTP) {
		signal.Notify(jobs.stopRequests, syscall.SIGTSTP)
	}
	return jobs
}

func (j *jobControl) requestStop() { j.requested = j.box.Signal(syscall.SIGTSTP) == nil }

func (j *jobControl) followStop() {
	switch {
	case j.console.Pty() != nil:
		j.console.Suspend()
	case j.requested:
		j.requested = false
		stopUntilContinued()
	default:
		// The command stopped itself, and no shell is there to continue us.
		return
	}
	_ = j.box.Signal(syscall.SIGCONT) // it fails only once the command has ended
}

func stopUntilContinued() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued
	}
}
