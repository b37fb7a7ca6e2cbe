package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
)

func init() { initCalled.Store(true) }

// Init must be the first call in main. On Windows it does nothing.
func Init() {}

func startConfined(Plan, Options) (*Sandbox, error) {
	return nil, errors.New("there is no sandbox for Windows; use WSL 2, or --backend app, which is no boundary")
}

// A process is the command itself: Windows has no init.
type process struct {
	command *exec.Cmd
	stopped chan struct{}
}

func startPlain(_ []string, plan Plan, options Options) (*process, error) {
	command := exec.Command(plan.Command[0], plan.Command[1:]...)
	// A nil Env would mean all of ours.
	command.Dir, command.Env = plan.Dir, append([]string{}, plan.Env...)
	command.Stdin, command.Stdout, command.Stderr = options.Stdin, options.Stdout, options.Stderr
	switch err := command.Start(); {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: %q", ErrNotFound, plan.Command[0])
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNotExecutable, err)
	}
	return &process{command: command}, nil
}

func (p *process) signal(signal os.Signal) error {
	if signal == os.Interrupt {
		return nil // the console has sent Ctrl-C to the command too
	}
	return p.command.Process.Kill()
}

func (p *process) kill() { _ = p.command.Process.Kill() }

func (p *process) wait() int {
	_ = p.command.Wait() // the state says all that the error does
	return p.command.ProcessState.ExitCode()
}
