// Package launch sees one sandbox through its life, from the settings to the last
// clean-up. It has no terminal, no signal handler and no global state.
package launch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/login"
	"github.com/egressbox/egressbox/internal/procscan"
	"github.com/egressbox/egressbox/internal/publish"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
	"github.com/egressbox/egressbox/sandbox"
)

// A Level says who wants a notice.
type Level int

// The levels.
const (
	Warning Level = iota // weaker protection, ignored settings and faults
	Hint
	Detail
)

// An Observer hears of a decision, and must not wait. It may return a meter for that connection alone.
type Observer func(policy.Event) proxy.Meter

// Options describes a sandbox.
type Options struct {
	Dir, Name string
	Flags     config.Flags
	Overlay   Overlay
	// Continue names the earlier run whose overlay is to be used.
	Continue string
	// Approvers are asked beside those that the settings name.
	Approvers []approvals.Approver
	Observe   Observer
	// Notify must not wait. A notice may hold hostile text.
	Notify func(Level, string)

	// The rest serves the command line, and may be nil.
	Metrics events.Metrics
	// Main says that the first command will be this one, and that the sandbox is to be built for it and end with it.
	Main *Command
	// SignIn, if set, makes this a run that stores an agent's login.
	SignIn *SignIn
	// Launching is called before anything is made that needs a clean-up. When its
	// context ends, a launch is given up, but a sandbox that has started runs on.
	Launching func(*Sandbox) (context.Context, error)
}

type adjustKey[Adjusted Options | Command] struct{}

// WithAdjustment lets the command line give package egressbox what its Config and Cmd do not export.
func WithAdjustment[Adjusted Options | Command](ctx context.Context, adjust func(*Adjusted)) context.Context {
	return context.WithValue(ctx, adjustKey[Adjusted]{}, adjust)
}

func applyAdjustment[Adjusted Options | Command](ctx context.Context, to *Adjusted) {
	if adjust, ok := ctx.Value(adjustKey[Adjusted]{}).(func(*Adjusted)); ok {
		adjust(to)
	}
}

// A Sandbox is a file view, a way out, and the commands that share them.
type Sandbox struct {
	ID string
	workspace.Scope
	options Options

	// view is nil where no file view applies.
	view      *fileview.View
	trust     hosttrust.Record
	serve     *runlink.Client
	recorder  *events.Recorder
	questions approvals.Options
	launching context.Context

	// building is held while the following are set. Once isBuilt is, they only get read.
	building  sync.Mutex
	isBuilt   atomic.Bool
	egress    *egress.Egress
	publisher *publish.Publisher
	guard     *fileview.Guard
	shown     *fileview.View           // view, with the overlay
	logins    map[string]*login.Keeper // by agent
	box       *sandbox.Sandbox
	processes *procscan.Finder // nil without namespaces
	base      sandbox.Plan     // whose Dir and Env each command starts from
	bundle    string
	warned    []string
	// switchedOff is the warning that there is no boundary, if that is so.
	switchedOff string
	// cleanups run last to first, however the sandbox ends.
	cleanups []func()

	// ending takes no more commands. killed, which implies it, waits for no upload either.
	ending, killed context.Context
	end, kill      context.CancelCauseFunc
	// busy counts commands and other calls that need the sandbox. It is added to under mu, until ending.
	busy sync.WaitGroup
	done chan struct{}

	untold  untoldBlocks
	startUp startUpTraffic

	mu      sync.Mutex
	main    *Process
	running map[*Process]bool
	started int

	blocks, discarding atomic.Int64
	toldOfDiscard      atomic.Bool
}

// ErrClosed is why a sandbox has ended after [Sandbox.Close].
var ErrClosed = errors.New("the sandbox is closed")

// Open finishes for runs that were killed, reads the settings and, unless there is to
// be a main command, builds the sandbox. That is killed when ctx ends.
func Open(ctx context.Context, options Options) (*Sandbox, error) {
	applyAdjustment(ctx, &options)
	s := &Sandbox{ID: fmt.Sprintf("%012x", rand.Uint64()>>16), options: options, running: map[*Process]bool{}, done: make(chan struct{})}
	if err := s.load(); err != nil {
		return nil, err
	}
	s.killed, s.kill = context.WithCancelCause(ctx)
	s.ending, s.end = context.WithCancelCause(s.killed)
	var err error
	if s.launching = s.ending; options.Launching != nil {
		s.launching, err = options.Launching(s)
	}
	if err == nil {
		err = s.connect()
	}
	go s.supervise()
	if err == nil && options.Main == nil {
		err = s.build(s.ending, s.startBox)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) load() error {
	folders, err := dirs.Find()
	if err != nil {
		return err
	}
	s.warn(fileview.Recover(folders)...)
	scope, err := workspace.Load(s.options.Dir, s.options.Flags)
	if err != nil {
		return err
	}
	s.Scope = *scope
	s.warn(s.Settings.Notices...)
	if s.view, err = buildView(&s.Scope, s.options.Overlay); err != nil {
		return err
	}
	if s.trust = s.Trust(); s.view != nil {
		s.trust = s.view.Trust
	}
	return nil
}

// connect finds those who hear of the traffic, and those who answer questions.
func (s *Sandbox) connect() (err error) {
	asker := approvals.Sandbox{ID: s.ID, Name: s.options.Name, Project: s.Project.Root, Command: s.ShownCommand()}
	s.serve = runlink.Join(s.Dirs.State, asker)
	s.recorder = events.NewRecorder(events.Options{
		Run: s.ID, Name: s.options.Name, StateDir: s.Dirs.State, Serve: s.serve, Metrics: s.options.Metrics, Observe: s.observe, Notify: func(line string) { s.warn(line) },
	})
	s.atExit(s.recorder.Close)
	approvers := slices.Clone(s.options.Approvers)
	// A program that does not go by the user's settings does not expect the user's page to widen it.
	if !s.options.Flags.SkipUser {
		approvers = append(approvers, s.serve)
	}
	s.questions, err = egress.Questions(asker, s.Settings.Approvals, s.trust, approvers...)
	return err
}

// ShownCommand is empty unless there is a main command.
func (s *Sandbox) ShownCommand() []string {
	if s.options.Main == nil {
		return []string{}
	}
	return s.argsOf(*s.options.Main)
}

func (s *Sandbox) warn(lines ...string) {
	for _, line := range lines {
		s.options.Notify(Warning, line)
	}
}

func (s *Sandbox) hint(line string)   { s.options.Notify(Hint, line) }
func (s *Sandbox) detail(line string) { s.options.Notify(Detail, line) }
