package testnet

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// forking is held for reading while a process starts.
var forking sync.RWMutex

// Run runs egressbox with args to its end.
func (u User) Run(args ...string) Result {
	u.t.Helper()
	return u.Exec(Binary(u.t), args...)
}

// Exec runs any program to its end, outside a sandbox.
func (u User) Exec(program string, args ...string) Result {
	u.t.Helper()
	cmd := u.Command(program, args...)
	cmd.Stdin = strings.NewReader(u.stdin)
	return u.Launch(cmd).Wait()
}

// Start starts egressbox with args.
func (u User) Start(args ...string) *Process {
	u.t.Helper()
	return u.Launch(u.Command(Binary(u.t), args...))
}

// Command returns a command with the user's identity, environment and folder, in
// a new session. Change its streams as needed, and start it with [User.Launch].
// For a terminal, set the three streams to a pty and SysProcAttr.Setctty.
func (u User) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.dir, append([]string{"PWD=" + u.dir}, u.env...)
	cmd.SysProcAttr = processAttributes(u.ID())
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// A Process is a running command. It is killed when the test ends.
type Process struct {
	// Process gives the Pid, Signal and Kill.
	*os.Process
	// Stdin feeds the command, unless the command came with an input of its own.
	Stdin io.WriteCloser

	user           User
	cmd            *exec.Cmd
	stdout, stderr output
	changed        chan struct{}
	ended          chan struct{}
}

// Launch starts cmd with the user's mounts, and takes over the streams that are nil.
func (u User) Launch(cmd *exec.Cmd) *Process {
	u.t.Helper()
	p := &Process{user: u, cmd: cmd, changed: make(chan struct{}, 1), ended: make(chan struct{})}
	p.stdout.changed, p.stderr.changed = p.changed, p.changed
	if cmd.Stdin == nil {
		var err error
		p.Stdin, err = cmd.StdinPipe()
		must(u.t, err)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	forking.RLock()
	err := startWithMounts(cmd, u.mounts)
	forking.RUnlock()
	must(u.t, err)
	p.Process = cmd.Process
	go func() {
		_ = cmd.Wait() // ProcessState has the status
		close(p.ended)
	}()
	u.t.Cleanup(p.stop)
	return p
}

func (p *Process) stop() {
	select {
	case <-p.ended:
	default:
		killGroup(p.Process)
		<-p.ended
	}
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Ended is closed once the command has ended and its output is complete.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// WaitFor waits until a line of either stream holds text, and returns that line
// as far as it has been written. It fails the test if the command ends first.
func (p *Process) WaitFor(text string) string {
	p.user.t.Helper()
	timeout := time.After(p.user.timeout)
	for ended := false; ; {
		for _, stream := range []string{p.Stdout(), p.Stderr()} {
			if at := strings.Index(stream, text); at >= 0 {
				line, _, _ := strings.Cut(stream[strings.LastIndexByte(stream[:at], '\n')+1:], "\n")
				return line
			}
		}
		if ended {
			p.user.t.Fatalf("the command ended, or ran out of time, without writing %q\n%s", text, p.result())
		}
		select {
		case <-p.changed:
		case <-p.ended:
			ended = true
		case <-timeout:
			p.stop()
		}
	}
}

// Wait waits for the command to end. It leaves Stdin open.
func (p *Process) Wait() Result {
	p.user.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(p.user.timeout):
		p.stop()
		p.user.t.Fatalf("the command did not end within %v\n%s", p.user.timeout, p.result())
	}
	return p.result()
}

func (p *Process) result() Result {
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: exitStatus(p.cmd.ProcessState), t: p.user.t, args: p.cmd.Args}
}

func exitStatus(state *os.ProcessState) int {
	status, _ := state.Sys().(syscall.WaitStatus)
	return shellStatus(status)
}

func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

type output struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.changed <- struct{}{}:
	default:
	}
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A Result is how a command ended. Its Want methods chain, and show the whole
// result when they fail.
type Result struct {
	Stdout, Stderr string
	// Status is the exit status, or 128+N after signal N.
	Status int

	t    T
	args []string
}

func (r Result) String() string {
	return fmt.Sprintf("command: %.300q\nstatus: %d\nstdout: %.4000s\nstderr: %.4000s", r.args, r.Status, r.Stdout, r.Stderr)
}

// WantStatus stops the test unless the command ended with status.
func (r Result) WantStatus(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("want status %d\n%s", status, r)
	}
	return r
}

// WantFailure stops the test unless the command ran and failed. Statuses 125 to
// 127 do not count, since a command that never started proves no denial.
func (r Result) WantFailure() Result {
	r.t.Helper()
	if r.Status == 0 || 125 <= r.Status && r.Status <= 127 {
		r.t.Fatalf("want the command to run and fail\n%s", r)
	}
	return r
}

// WantStdout fails the test unless standard output holds each text.
func (r Result) WantStdout(texts ...string) Result {
	r.t.Helper()
	return r.wantIn("stdout", r.Stdout, texts)
}

// WantStderr fails the test unless standard error holds each text.
func (r Result) WantStderr(texts ...string) Result {
	r.t.Helper()
	return r.wantIn("stderr", r.Stderr, texts)
}

// WantAbsent fails the test if either stream holds text.
func (r Result) WantAbsent(text string) Result {
	r.t.Helper()
	if strings.Contains(r.Stdout, text) || strings.Contains(r.Stderr, text) {
		r.t.Errorf("want no %q in the output\n%s", text, r)
	}
	return r
}

func (r Result) wantIn(name, stream string, texts []string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(stream, text) {
			r.t.Errorf("want %q in %s\n%s", text, name, r)
		}
	}
	return r
}
