// Package launch sees one sandbox through its life, from the settings to the last
// clean-up. It has no terminal, no signal handler and no global state.
package launch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/policy"
)

// A Level says who wants a notice.
type Level int

// The levels.
const (
	Warning Level = iota // weaker protection, ignored settings and faults
	Hint
	Detail
)

// Options describes a sandbox.
type Options struct {
	Dir, Name string
	Flags     config.Flags
	Overlay   Overlay
	// Approver is asked beside those that the settings name. It may be nil.
	Approver approvals.Approver
	// These two must not wait. A notice may hold hostile text.
	Observe func(policy.Event)
	Notify  func(Level, string)

	// The rest serves the command line, and may be nil.
	Metrics events.Metrics
	// Terminal becomes the command's controlling terminal.
	Terminal *os.File
	// Stopped is sent to, if it has room, when job control stops the command.
	Stopped chan<- struct{}
	// Launching is called before anything is made that needs a clean-up. When its
	// context ends, a launch is given up, but a command that has started runs on.
	Launching func() context.Context
}

type adjustKey struct{}

// WithAdjustment lets the command line give package egressbox the options that its Config does not export.
func WithAdjustment(ctx context.Context, adjust func(*Options)) context.Context {
	return context.WithValue(ctx, adjustKey{}, adjust)
}

// A Sandbox is the settings that a command starts under.
type Sandbox struct {
	ID      string
	scope   *workspace.Scope
	options Options
}

// Open finishes for runs that were killed, and reads the settings.
func Open(ctx context.Context, options Options) (*Sandbox, error) {
	if adjust, ok := ctx.Value(adjustKey{}).(func(*Options)); ok {
		adjust(&options)
	}
	folders, err := dirs.Find()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{ID: fmt.Sprintf("%012x", rand.Uint64()>>16), options: options}
	s.warn(fileview.Recover(folders)...)
	if s.scope, err = workspace.Load(options.Dir, options.Flags); err != nil {
		return nil, err
	}
	s.warn(s.scope.Settings.Notices...)
	return s, nil
}

func (s *Sandbox) warn(lines ...string) {
	for _, line := range lines {
		s.options.Notify(Warning, line)
	}
}

func (s *Sandbox) hint(line string)   { s.options.Notify(Hint, line) }
func (s *Sandbox) detail(line string) { s.options.Notify(Detail, line) }
