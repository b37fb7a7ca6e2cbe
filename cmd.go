package egressbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/sandbox"
)

// Errors that [Cmd.Start] may wrap. After any error from it, the command has not run.
var (
	ErrNotFound = sandbox.ErrNotFound // there is no such program in the sandbox
	ErrRefused  = launch.ErrRefused   // by the command gate, or by its approver
)

// An ExitError is the end of a command that did not succeed.
type ExitError struct {
	// Stderr holds the end of standard error, if [Cmd.Output] collected it.
	Stderr []byte

	status   int
	killedBy error
}

func (e *ExitError) Error() string {
	if e.killedBy != nil {
		return fmt.Sprintf("exit status %d: %v", e.status, e.killedBy)
	}
	return fmt.Sprintf("exit status %d", e.status)
}

// ExitCode returns the exit status, or 128+N after signal N.
func (e *ExitError) ExitCode() int { return e.status }

// Unwrap says why egressbox killed the command, if it did: a context has ended, or a protection no longer holds.
func (e *ExitError) Unwrap() error { return e.killedBy }

// A Cmd is a command in a sandbox. It is used as an [os/exec.Cmd] is, and only once.
type Cmd struct {
	// Dir is the working folder, if not the sandbox's own. A relative one starts there.
	Dir string
	// Env holds variables to add to the sandbox's, each as NAME=VALUE. One that this
	// process has too is passed only if it would be anyway: see [Config.Env].
	Env []string
	// A nil stream is the null device. An [*os.File] is given to the command as it
	// is, and the command can reopen it, even for writing. Any other goes through a pipe.
	// What a background process writes there after the command's end is discarded.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// OnEvent is [Config.OnEvent] for this command's own processes. Where a connection's
	// process cannot be found, as on macOS, every command that is running hears of it.
	OnEvent func(Event)

	box     *Sandbox
	ctx     context.Context
	command launch.Command
	streams streams
	process *launch.Process
	started bool
	waited  bool
}

// Command returns a command that is looked up on the sandbox's PATH. When ctx ends, it
// is killed with all that it started. What it leaves running when it ends by
// itself stays until the sandbox is closed.
func (s *Sandbox) Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{box: s, ctx: ctx, command: launch.Command{Args: append([]string{name}, args...)}, streams: streams{box: s}}
}

// Shell is [Sandbox.Command] for a bash string. Like `egressbox run -c`, it asks before a dangerous one.
func (s *Sandbox) Shell(ctx context.Context, script string) *Cmd {
	return &Cmd{box: s, ctx: ctx, command: launch.Command{Script: &script}, streams: streams{box: s}}
}

// Start starts the command. It may wait for an approver.
func (c *Cmd) Start() error {
	if c.started {
		return errors.New("the command was already started")
	}
	c.started = true
	var err error
	c.command.Dir = c.Dir
	if c.command.Env, err = addedVariables(c.Env); err == nil {
		err = c.streams.connect(&c.command, c.Stdin, c.Stdout, c.Stderr)
	}
	if c.OnEvent != nil {
		c.command.Observe = queuing(&c.box.queue, c.OnEvent)
	}
	if err = cmp.Or(err, context.Cause(c.ctx)); err == nil {
		muteTransports()
		c.process, err = c.box.inner.Start(c.ctx, c.command)
	}
	if err != nil {
		c.streams.close()
		c.box.queue.Flush(c.ctx, patience)
		return err
	}
	c.streams.start()
	return nil
}

// addedVariables leaves the process's own to the sandbox's filter, so that the
// usual append(os.Environ(), ...) does not hand the command every secret.
func addedVariables(env []string) (added []string, _ error) {
	for _, pair := range env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("%q in Cmd.Env is not NAME=VALUE; to pass a variable by name, use Config.Env", pair)
		}
		if own, isSet := os.LookupEnv(name); !isSet || own != value {
			added = append(added, pair)
		}
	}
	return added, nil
}

var errNotStarted = errors.New("the command has not started")

// Signal sends a signal to the command. Those that a terminal sends go to its process group.
func (c *Cmd) Signal(signal os.Signal) error {
	if c.process == nil {
		return errNotStarted
	}
	err := c.process.Signal(signal)
	if errors.Is(err, os.ErrClosed) || errors.Is(err, syscall.EPIPE) {
		return os.ErrProcessDone
	}
	return err
}

// Wait returns once the command has ended, its output is copied and its events are
// delivered. If its status is not 0, the error is an [*ExitError].
func (c *Cmd) Wait() error {
	if c.process == nil {
		return errNotStarted
	} else if c.waited {
		return errors.New("the command was already waited for")
	}
	c.waited = true
	status, killedBy := c.process.Wait()
	err := c.streams.wait(c.ctx)
	c.box.queue.Flush(c.ctx, patience)
	if status == 0 {
		return err
	}
	return &ExitError{status: status, killedBy: killedBy}
}

// Run is [Cmd.Start] and then [Cmd.Wait].
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command, and returns its standard output.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errTaken
	}
	var stdout bytes.Buffer
	var stderr tail
	if c.Stdout = &stdout; c.Stderr == nil {
		c.Stderr = &stderr
	}
	err := c.Run()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = stderr
	}
	return stdout.Bytes(), err
}

// CombinedOutput runs the command, and returns its standard output and error as they came.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errTaken
	}
	var output bytes.Buffer
	c.Stdout, c.Stderr = &output, &output
	err := c.Run()
	return output.Bytes(), err
}

var errTaken = errors.New("the stream is already set, or the command has started")

// StdinPipe returns a pipe to the command's standard input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.started {
		return nil, errTaken
	}
	ours, theirs, err := c.streams.pipe(toCommand)
	if err != nil {
		return nil, err
	}
	c.Stdin = theirs
	return ours, nil
}

// StdoutPipe returns a pipe from the command's standard output. Wait closes it, so read first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is [Cmd.StdoutPipe] for standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.started {
		return nil, errTaken
	}
	ours, theirs, err := c.streams.pipe(fromCommand)
	if err != nil {
		return nil, err
	}
	*stream = theirs
	return ours, nil
}

// A tail keeps the end of what is written, which a hostile command could make endless.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const kept = 64 << 10
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(data), nil
}
