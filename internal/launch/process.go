package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/sandbox"
)

const (
	runVariable = "EGRESSBOX_RUN"
	// maxCommands is how many may run in one sandbox at once.
	maxCommands = 1024
	// A command's mark lies between these: see [sandbox.Command].
	leastMark, greatestMark = 1 << 32, 1 << 62
	lastOwnStatus           = 128 // those above it stand for signals
)

// A Command is what runs in a sandbox.
type Command struct {
	// Args is the command, unless Script is set.
	Args   []string
	Script *string
	// Dir, if set, is relative to the sandbox's working folder.
	Dir string
	// Env is added to the sandbox's variables, each as NAME=VALUE.
	Env                   []string
	Stdin, Stdout, Stderr *os.File
	// Observe, if set, hears of the decisions on what this command's processes do, and of those that no command can be found for.
	Observe Observer

	// The rest serves the command line, and may be left out.

	// ExtraFiles are as in package sandbox.
	ExtraFiles []*os.File
	// OnlyBlocks spares allowed traffic the search for its command.
	OnlyBlocks bool
	// Notify gets the notices that concern this command alone, in place of the sandbox's function.
	Notify func(Level, string)
	// Launching, if set, gives the start up when it ends. A command that has started runs on.
	Launching context.Context
	// Terminal becomes the command's controlling terminal.
	Terminal *os.File
	// LastOutput returns the end of what the command has written, once that has ended.
	LastOutput func() string
	// Stopped is sent to, if it has room, when job control stops the command.
	Stopped chan<- struct{}
}

// A Process is one command on its way to its exit status.
type Process struct {
	Command
	sandbox *Sandbox
	mark    uint64
	// blocksBefore is the sandbox's count as the command started.
	blocksBefore int64
	job          job

	done     chan struct{}
	status   int
	killedBy error
}

// A job is a [sandbox.Process], or a [sandbox.Sandbox] that ends with its command.
type job interface {
	Signal(os.Signal) error
	Stopped() <-chan struct{}
	Kill()
	Wait() int
}

// Start starts the command, which is killed when ctx ends. After an error it has not run.
func (s *Sandbox) Start(ctx context.Context, command Command) (*Process, error) {
	applyAdjustment(ctx, &command)
	p := &Process{Command: command, sandbox: s, mark: leastMark + rand.Uint64N(greatestMark-leastMark), blocksBefore: s.blocks.Load(), done: make(chan struct{})}
	if err := s.admit(p); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.ending, func() { cancel(context.Cause(s.ending)) })
	leave := func() {
		stop()
		cancel(nil)
		s.mu.Lock()
		delete(s.running, p)
		s.mu.Unlock()
		s.busy.Done()
		if p == s.main {
			s.Close()
		}
	}
	if err := p.start(ctx); err != nil {
		defer leave()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	go func() {
		defer close(p.done)
		p.supervise(ctx)
		leave()
		p.hintAtFailure() // a slow terminal must not hold the clean-ups back
	}()
	return p, nil
}

func (s *Sandbox) admit(p *Process) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ending.Err() != nil:
		return context.Cause(s.ending)
	case len(s.running) >= maxCommands:
		return fmt.Errorf("%d commands are running in the sandbox, which is the most; wait for one to end", maxCommands)
	case s.options.Main != nil && s.main == nil:
		s.main = p
	case !s.isBuilt.Load():
		return errors.New("this run's command is outside the sandbox, so there is none to join")
	}
	s.busy.Add(1)
	s.running[p] = true
	s.started++
	return nil
}

func (s *Sandbox) argsOf(command Command) []string {
	if command.Script != nil {
		return []string{s.shell(), "-c", *command.Script}
	}
	return command.Args
}

func (p *Process) start(ctx context.Context) error {
	s := p.sandbox
	p.Args = s.argsOf(p.Command)
	s.startUp.expect(s.Settings, p.Command)
	asking, giveUp := context.WithCancel(ctx)
	defer giveUp()
	if p == s.main {
		defer context.AfterFunc(s.launching, giveUp)()
	}
	if p.Launching != nil {
		defer context.AfterFunc(p.Launching, giveUp)()
	}
	verdict, err := s.passGate(asking, p.Command)
	switch isOutside := verdict.Outside && !s.IsFullAccess(); {
	case p.Launching != nil && p.Launching.Err() != nil:
		return context.Cause(p.Launching)
	case err != nil:
		return err
	case p == s.main && isOutside:
		return s.build(ctx, func(context.Context) error { return p.startOutside(verdict) })
	case p == s.main:
		return s.build(ctx, s.startBox)
	case isOutside:
		return p.startOutside(verdict)
	}
	if p.Notify != nil && s.switchedOff != "" {
		p.Notify(Warning, s.switchedOff) // its caller may not be the one who saw the sandbox start
	}
	return p.exec()
}

func (p *Process) exec() (err error) {
	command := sandbox.Command{Args: p.Args, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, ExtraFiles: p.ExtraFiles, Terminal: p.Terminal, IsMain: p == p.sandbox.main}
	if !command.IsMain {
		command.Mark = p.mark
	}
	command.Dir, command.Env = p.surroundings()
	p.job, err = p.sandbox.box.Exec(command)
	p.hintAtMissingProgram(err, command.Dir, command.Env)
	return err
}

// startAlone starts the command in no sandbox, under an init that ends with it.
func (p *Process) startAlone(plan sandbox.Plan) (*sandbox.Sandbox, error) {
	plan.Command = p.Args
	box, err := sandbox.Start(plan, sandbox.Options{Backend: sandbox.App, NoProxy: true, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, ExtraFiles: p.ExtraFiles, Terminal: p.Terminal})
	p.job = box
	return box, err
}

// surroundings returns the command's folder and variables in the sandbox.
func (p *Process) surroundings() (dir string, env []string) {
	s := p.sandbox
	dir, env = p.dir(s.base.Dir), envlist.Merge(s.base.Env, p.Env)
	if s.egress != nil && s.egress.Broker != nil {
		env = s.egress.Broker.Environ(env, s.bundle)
	}
	if s.egress != nil && !s.hasOwnNetwork() {
		env = withSSHThroughProxy(env)
	}
	if s.view != nil && p.Dir == "" {
		return dir, envlist.With(env, runVariable, s.ID) // the view has set PWD
	}
	return dir, s.withOwnVariables(env, dir)
}

func (s *Sandbox) withOwnVariables(env []string, dir string) []string {
	return envlist.With(envlist.With(env, runVariable, s.ID), "PWD", dir)
}

func (p *Process) dir(base string) string {
	if filepath.IsAbs(p.Dir) {
		return p.Dir
	}
	return filepath.Join(base, p.Dir)
}

func (p *Process) notify(level Level, line string) {
	if p.Notify != nil {
		p.Notify(level, line)
	} else {
		p.sandbox.options.Notify(level, line)
	}
}

func (p *Process) supervise(ctx context.Context) {
	s := p.sandbox
	exited := make(chan int)
	go func() { exited <- p.job.Wait() }()
	for killed := ctx.Done(); ; {
		select {
		case <-killed:
			_, hasOwnBox := p.job.(*sandbox.Sandbox)
			if killed = nil; p == s.main {
				s.end(context.Cause(ctx))
			} else if hasOwnBox || s.ending.Err() == nil { // or the sandbox does it, once its streams are marked as cut
				if s.egress != nil {
					s.egress.Proxy.Killing()
				}
				p.job.Kill()
			}
		case <-p.job.Stopped():
			select {
			case p.Stopped <- struct{}{}:
			default:
			}
		case p.status = <-exited:
			p.finish(ctx)
			return
		}
	}
}

func (p *Process) finish(ctx context.Context) {
	s := p.sandbox
	if p == s.main {
		s.end(errEnded)
	} else if s.egress != nil {
		s.egress.Settle(p.mark)
	}
	if p.status == lastOwnStatus+int(syscall.SIGKILL) {
		select {
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond): // if the sandbox has died, the cause comes a moment later
		}
		if cause := context.Cause(ctx); p != s.main || !errors.Is(cause, errEnded) {
			p.killedBy = cause
		}
	}
	if p.Notify != nil && s.guard != nil {
		s.guard.CheckAutorun()
	}
	p.tellOfOwners()
}

// Signal is as in package sandbox. Once a main command has ended, a request to end stops the wait for its uploads.
func (p *Process) Signal(signal os.Signal) error {
	err := p.job.Signal(signal)
	if err != nil && p == p.sandbox.main && (signal == os.Interrupt || signal == syscall.SIGTERM || signal == syscall.SIGHUP) {
		p.sandbox.kill(errEnded)
	}
	return err
}

// Wait returns the command's status, and the cause if egressbox killed it. A main command's comes after the last clean-up.
func (p *Process) Wait() (status int, killedBy error) {
	<-p.done
	return p.status, p.killedBy
}
