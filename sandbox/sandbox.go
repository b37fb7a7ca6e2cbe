// Package sandbox runs a command where it sees only the files of a [Plan], and
// where its only way out is a set of sockets that the caller serves.
//
//	sandbox.Init() // first in main
//	box, err := sandbox.Start(plan, sandbox.Options{ProxyVariables: true})
//	defer box.Network.Close()
//	go p.Serve(box.Network.Proxy[0])
//	status := box.Wait()
//
// [Open] builds one that stays, for any number of commands. For the whole job of running a
// command, see [github.com/egressbox/egressbox].
//
// The command shares the host's kernel, and nothing limits its processor time,
// memory or disk. It can reopen a file that it was given as a standard stream.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync/atomic"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// Options says how a [Plan] is launched.
type Options struct {
	// Backend is [Auto] if empty.
	Backend Backend
	// The command's standard streams. A nil one is the null device.
	Stdin, Stdout, Stderr *os.File
	// ExtraFiles are as in exec.Cmd: entry i becomes descriptor 3+i, unless it is nil. Windows takes none.
	ExtraFiles []*os.File
	// Terminal is the slave of a new pty, and becomes the command's controlling terminal.
	Terminal *os.File
	// HostPorts are the ports of the sandbox's localhost that lead to the host.
	HostPorts []bridge.PortRange
	// OpenFolders are folders of the file view to put in [Sandbox.Folders]. Only [Bwrap] and [Builtin] do so.
	OpenFolders []string
	// ProxyVariables adds HTTP_PROXY, HTTPS_PROXY and NO_PROXY to the
	// environment. EGRESSBOX_SOCKS is there in any case.
	ProxyVariables bool
	// NoProxy starts the command with no proxy port and no variables for one. It is for [App].
	NoProxy bool
	// Untrusted reports the paths at which a sandbox could have planted a bwrap program.
	// What the plan makes writable counts in any case.
	Untrusted func(path string) bool
	// Dropped, if set, hears of each of [Plan.Watched] that is lost, before [Sandbox.Wait] returns.
	Dropped func(Watch)
	// Cancel, once closed, ends a launch that has not yet reached the command.
	Cancel <-chan struct{}
}

// ErrUnavailable is wrapped by the error of a [Start] that could not build the sandbox.
var ErrUnavailable = errors.New("cannot build the sandbox")

var errCanceled = errors.New("the launch was canceled")

func (o Options) isCanceled() bool {
	select {
	case <-o.Cancel:
		return true
	default:
		return false
	}
}

// Errors from [Start] about the command itself. The sandbox was sound.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// A Sandbox is a file view and a network, with the commands that run in them.
type Sandbox struct {
	// Backend is the one in use, and never [Auto].
	Backend Backend
	// Network holds the sockets to serve. It is nil with [Options.NoProxy].
	Network *bridge.Network
	// ProxyPassword is set where other programs can reach the proxy port too.
	// The proxy must then ask for it.
	ProxyPassword string
	// Folders has those of [Options.OpenFolders] that could be kept open, by path. A [Scratch]
	// folder can be read after [Sandbox.Wait], and takes memory until the caller closes it.
	Folders map[string]*os.Root
	// Gaps says what the back end was unable to protect.
	Gaps []Gap
	// PassedOver says why [Auto] could not use a bwrap that is installed.
	PassedOver error

	process *process
	main    *Process // nil after [Open]
	// proxyVariables and hostname are the options' and the plan's.
	proxyVariables bool
	hostname       string
	// wrap, if set, returns the words to put before a command, whose variables it may change.
	wrap func(*Command) ([]string, error)
}

// A Layer is one of the protections around a command.
type Layer string

// The layers that a sandbox can do without.
const (
	LayerSockets Layer = "sockets" // closes the host's Unix sockets in readable folders, those bound after the launch too
	LayerDevices Layer = "devices" // keeps root from changing the modes of /dev/null and the like
	LayerRenames Layer = "renames" // tells at once that the host has renamed an essential mount's file
	LayerNesting Layer = "nesting" // lets the command make the sandboxes that [Plan.NestedNamespaces] allows
)

// A Gap is a layer that is missing, and the cause.
type Gap struct {
	Layer Layer
	Cause string
}

var initCalled atomic.Bool

// Start builds the sandbox and starts the command in it. Connections wait until
// the caller serves [Sandbox.Network]. After an error, the command has not run.
func Start(plan Plan, options Options) (*Sandbox, error) {
	if len(plan.Command) == 0 {
		return nil, errNoCommand
	}
	box, err := Open(plan, options)
	if err != nil {
		return nil, err
	}
	return box.withMain(plan, options)
}

func (s *Sandbox) withMain(plan Plan, options Options) (*Sandbox, error) {
	_, err := s.Exec(Command{
		Args: plan.Command, Dir: plan.Dir, Env: plan.Env, IsMain: true,
		Stdin: options.Stdin, Stdout: options.Stdout, Stderr: options.Stderr, Terminal: options.Terminal, ExtraFiles: options.ExtraFiles,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Open builds a sandbox that stays until [Sandbox.Kill], and whose commands come from [Sandbox.Exec].
// The plan's Command, Dir and Env, and the options' streams, are not used.
func Open(plan Plan, options Options) (*Sandbox, error) {
	if !initCalled.Load() {
		return nil, errors.New("sandbox.Init was not called, so this program cannot be the sandbox's init; call it first in main")
	}
	if err := plan.validate(); err != nil {
		return nil, err
	}
	if options.Backend == App {
		return openOnLoopback(App, plan, options, nil)
	}
	if options.NoProxy {
		return nil, errors.New("only the app back end runs without a proxy")
	}
	return openConfined(plan, options)
}

func newSandbox(backend Backend, plan Plan, options Options) *Sandbox {
	return &Sandbox{Backend: backend, proxyVariables: options.ProxyVariables, hostname: plan.Hostname}
}

func (p Plan) validate() error {
	for _, mount := range p.Mounts {
		if !path.IsAbs(mount.Path) || path.Clean(mount.Path) != mount.Path {
			return fmt.Errorf("the mount path %q is not absolute and clean", mount.Path)
		}
		if mount.isBind() && (fsutil.Within(mount.Source, "/proc") || mount.Source == "/dev" || fsutil.Within(mount.Source, "/dev/pts")) {
			return fmt.Errorf("%q cannot be granted: it would show the host's processes or terminals", mount.Source)
		}
	}
	return nil
}

func (m Mount) isBind() bool { return m.Kind == ReadOnly || m.Kind == Writable }

// isDevice reports whether a grant is for device nodes, which every other mount disables.
func (m Mount) isDevice() bool { return m.Kind == Writable && fsutil.Within(m.Source, "/dev") }

// Signal is [Process.Signal] for the command of [Start]. On Linux, [App] aside,
// SIGSTOP suspends every process of the sandbox until SIGCONT.
func (s *Sandbox) Signal(signal os.Signal) error {
	if s.main == nil {
		return errNoCommand
	}
	return s.main.Signal(signal)
}

// Stopped is [Process.Stopped] for the command of [Start].
func (s *Sandbox) Stopped() <-chan struct{} {
	if s.main == nil {
		return nil
	}
	return s.main.Stopped()
}

// Kill ends the commands and all that they started.
func (s *Sandbox) Kill() { s.process.kill() }

// Wait returns once the sandbox has ended, with the exit status of the command of [Start],
// or 128+N after signal N. On Linux, [App] aside, every process of the sandbox has
// ended by then. The caller still has to close [Sandbox.Network].
func (s *Sandbox) Wait() int { return s.process.wait() }
