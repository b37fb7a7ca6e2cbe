package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
)

func init() { initCalled.Store(true) }

// Init must be the first call in main. On Windows it does nothing.
func Init() {}

func openConfined(Plan, Options) (*Sandbox, error) {
	return nil, errors.New("there is no sandbox for Windows; use WSL 2, or --backend app, which is no boundary")
}

// A process only gathers the commands: Windows has no init.
type process struct {
	ended   context.Context
	kill    context.CancelFunc
	running sync.WaitGroup
	status  int // the main command's
}

// A Process is a command that has started.
type Process struct {
	command      *exec.Cmd
	stopped      chan struct{}
	done         chan struct{}
	status       int  // valid once done is closed
	chownIgnored bool // never
}

func startPlain() (*process, error) {
	p := &process{}
	p.ended, p.kill = context.WithCancel(context.Background())
	return p, nil
}

func (p *process) start(_ []string, given Command) (*Process, error) {
	command := exec.CommandContext(p.ended, given.Args[0], given.Args[1:]...)
	// A nil Env would mean all of ours.
	command.Dir, command.Env = given.Dir, append([]string{}, given.Env...)
	command.Stdin, command.Stdout, command.Stderr = given.Stdin, given.Stdout, given.Stderr
	command.ExtraFiles = given.ExtraFiles // Start refuses any
	switch err := command.Start(); {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: %q", ErrNotFound, given.Args[0])
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNotExecutable, err)
	}
	started := &Process{command: command, done: make(chan struct{})}
	p.running.Go(func() {
		defer close(started.done)
		_ = command.Wait() // the state says all that the error does
		if started.status = command.ProcessState.ExitCode(); given.IsMain {
			p.status = started.status
			p.kill()
		}
	})
	return started, nil
}

func (p *process) wait() int {
	<-p.ended.Done()
	p.running.Wait()
	return p.status
}

func (p *Process) signal(signal os.Signal) error {
	if signal == os.Interrupt {
		return nil // the console has sent Ctrl-C to the command too
	}
	return p.command.Process.Kill()
}

func (p *Process) kill() { _ = p.command.Process.Kill() }
