package launch

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/publish"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
	"github.com/egressbox/egressbox/sandbox"
)

const runVariable = "EGRESSBOX_RUN"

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
}

// A Process is one command on its way to its exit status.
type Process struct {
	*Sandbox
	workspace.Scope
	command Command

	// view is nil where no file view applies.
	view      *fileview.View
	trust     hosttrust.Record
	serve     *runlink.Client
	recorder  *events.Recorder
	questions approvals.Options
	egress    *egress.Egress
	publisher *publish.Publisher
	box       *sandbox.Sandbox
	dropped   func(sandbox.Watch)
	warned    []string
	sawBlock  atomic.Bool

	kill context.CancelCauseFunc
	// cleanups run last to first, however the command ends.
	cleanups []func()
	done     chan struct{}
	status   int
	killedBy error
}

// Start starts the command, which is killed when ctx ends. After an error it has not run.
func (s *Sandbox) Start(ctx context.Context, command Command) (*Process, error) {
	p := &Process{Sandbox: s, Scope: *s.scope, command: command, done: make(chan struct{})}
	ctx, p.kill = context.WithCancelCause(ctx)
	if err := p.start(ctx); err != nil {
		defer p.cleanUp()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	go p.supervise(ctx)
	return p, nil
}

func (p *Process) atExit(cleanup func()) { p.cleanups = append(p.cleanups, cleanup) }

func (p *Process) cleanUp() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	if p.box != nil && p.box.Network != nil {
		p.box.Network.Close()
	}
	p.kill(nil)
	close(p.done)
}

func (p *Process) start(ctx context.Context) (err error) {
	if p.view, err = buildView(&p.Scope, p.options.Overlay); err != nil {
		return err
	}
	if p.trust = p.Trust(); p.view != nil {
		p.trust = p.view.Trust
	}
	if p.command.Script != nil {
		p.command.Args = []string{p.shell(), "-c", *p.command.Script}
	}
	if p.options.Launching != nil {
		var giveUp context.CancelFunc
		ctx, giveUp = context.WithCancel(ctx)
		defer giveUp()
		defer context.AfterFunc(p.options.Launching(), giveUp)()
	}
	if err := p.connect(); err != nil {
		return err
	}
	switch verdict, err := p.passGate(ctx); {
	case err != nil:
		return err
	case p.IsFullAccess():
		return p.startWithFullAccess(ctx)
	case verdict.Outside:
		return p.startOutside(ctx, verdict)
	default:
		return p.startFiltered(ctx)
	}
}

// connect finds those who hear of the command's traffic, and those who answer its questions.
func (p *Process) connect() (err error) {
	asker := approvals.Sandbox{ID: p.ID, Name: p.options.Name, Project: p.Project.Root, Command: p.command.Args}
	p.serve = runlink.Join(p.Dirs.State, asker)
	p.recorder = events.NewRecorder(events.Options{
		Run: p.ID, Name: p.options.Name, StateDir: p.Dirs.State, Serve: p.serve, Metrics: p.options.Metrics, Observe: p.observe, Notify: func(line string) { p.warn(line) },
	})
	p.atExit(p.recorder.Close)
	var approvers []approvals.Approver
	if p.options.Approver != nil {
		approvers = append(approvers, p.options.Approver)
	}
	// A program that does not go by the user's settings does not expect the user's page to widen it.
	if !p.options.Flags.SkipUser {
		approvers = append(approvers, p.serve)
	}
	p.questions, err = egress.Questions(asker, p.Settings.Approvals, p.trust, approvers...)
	return err
}

func (p *Process) observe(event policy.Event, _ policy.Origin) proxy.Meter {
	if event.Decision == policy.Blocked {
		p.sawBlock.Store(true)
	}
	p.options.Observe(event)
	return nil
}

// launch adds what belongs to the command, and starts it.
func (p *Process) launch(ctx context.Context, plan sandbox.Plan, options sandbox.Options) (err error) {
	plan.Command, plan.Env = p.command.Args, envlist.With(plan.Env, runVariable, p.ID)
	if plan.Dir = p.dir(plan.Dir); p.view == nil || p.command.Dir != "" {
		plan.Env = envlist.With(plan.Env, "PWD", plan.Dir)
	}
	options.Stdin, options.Stdout, options.Stderr = p.command.Stdin, p.command.Stdout, p.command.Stderr
	options.Terminal, options.Dropped, options.Cancel = p.options.Terminal, p.dropped, ctx.Done()
	p.box, err = sandbox.Start(plan, options)
	return err
}

func (p *Process) dir(base string) string {
	if filepath.IsAbs(p.command.Dir) {
		return p.command.Dir
	}
	return filepath.Join(base, p.command.Dir)
}

func (p *Process) supervise(ctx context.Context) {
	defer p.cleanUp()
	exited := make(chan int)
	go func() { exited <- p.box.Wait() }()
	for killed := ctx.Done(); ; {
		select {
		case <-killed:
			killed = nil
			p.abortStreams()
			p.box.Kill()
		case <-p.box.Stopped():
			select {
			case p.options.Stopped <- struct{}{}:
			default:
			}
		case p.status = <-exited:
			p.killedBy = context.Cause(ctx)
			p.hintAtGit()
			context.AfterFunc(ctx, p.abortStreams) // The clean-ups may wait for a slow upload.
			return
		}
	}
}

// abortStreams keeps what a killed command was sending from passing for whole.
func (p *Process) abortStreams() {
	if p.egress != nil {
		p.publisher.Abort()
		p.egress.Abort()
	}
}

func (p *Process) hintAtGit() {
	const lastOwnStatus = 128 // those above it stand for signals
	failed := p.status != 0 && p.status <= lastOwnStatus
	if failed && p.egress != nil && p.view != nil && p.view.GitReadOnly && p.options.Overlay == NoOverlay && !p.sawBlock.Load() {
		p.hint(".git was read-only in this run; if the command had to write there, add --git-write")
	}
}

// Signal is as in [sandbox.Sandbox]. Once the command has ended, a request to end stops the wait for its uploads.
func (p *Process) Signal(signal os.Signal) error {
	err := p.box.Signal(signal)
	if err != nil && (signal == os.Interrupt || signal == syscall.SIGTERM || signal == syscall.SIGHUP) {
		p.abortStreams()
	}
	return err
}

// Wait returns the command's status after the last clean-up, and the cause if egressbox killed it.
func (p *Process) Wait() (status int, killedBy error) {
	<-p.done
	return p.status, p.killedBy
}
