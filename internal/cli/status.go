package cli

import (
	"errors"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/cli/job"
	"github.com/egressbox/egressbox/sandbox"
)

// The exit statuses that are not the command's own.
const (
	statusBlocked  = 123
	statusTimedOut = 124
	StatusFailed   = job.StatusFailed
	statusRefused  = 126
	statusNotFound = 127
)

// statusOfFailure is for a command that has not started.
func statusOfFailure(err error) int {
	switch {
	case errors.Is(err, egressbox.ErrNotFound):
		return statusNotFound
	case errors.Is(err, sandbox.ErrNotExecutable), errors.Is(err, egressbox.ErrRefused):
		return statusRefused
	default:
		return StatusFailed
	}
}

// await returns a command's status, and the cause if egressbox killed it. With files for its streams, it has no other error.
func await(cmd *egressbox.Cmd) (status int, killedBy error) {
	if exit, ok := errors.AsType[*egressbox.ExitError](cmd.Wait()); ok {
		return exit.ExitCode(), exit.Unwrap()
	}
	return 0, nil
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
