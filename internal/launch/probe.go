package launch

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/sandbox"
)

// probeTimeout bounds a probe that has started; the launch has a limit of its own.
const probeTimeout = 10 * time.Second

// A Probe is what a real sandbox showed.
type Probe struct {
	Backend    sandbox.Backend
	gaps       []sandbox.Gap
	CaptureErr error
	Families   int // of captured addresses
	Status     map[string]string
}

// statusScript prints the kernel's account of the process, with no program but the shell.
const statusScript = `[ ! -e /proc/self/status ] || while read -r line; do echo "$line"; done </proc/self/status`

// RunProbe runs a shell in a sandbox that sees the system's folders and no project.
func RunProbe(scope *workspace.Scope, backend sandbox.Backend) (*Probe, error) {
	if runtime.GOOS == "windows" {
		// There is no file view to build, and Start says what to do.
		_, err := sandbox.Start(sandbox.Plan{Command: []string{"cmd"}}, sandbox.Options{Backend: backend})
		return nil, err
	}
	plan, v, err := probePlan(scope)
	if err != nil {
		return nil, err
	}
	defer v.Discard() //nolint:errcheck // a later run removes what is left
	output, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	box, err := sandbox.Start(plan, sandbox.Options{Backend: backend, Stdout: writer, Stderr: writer, Untrusted: scope.Trust().CouldWrite})
	writer.Close()
	if err != nil {
		return nil, err
	}
	defer box.Network.Close()
	defer time.AfterFunc(probeTimeout, box.Kill).Stop()
	said, err := io.ReadAll(output)
	if status := box.Wait(); status != 0 {
		return nil, fmt.Errorf("a shell in the sandbox ended with status %d: %s", status, strings.TrimSpace(string(said)))
	}
	found := &Probe{
		Backend: box.Backend, gaps: box.Gaps, CaptureErr: box.Network.CaptureErr,
		Families: len(box.Network.Captured), Status: map[string]string{},
	}
	for line := range strings.Lines(string(said)) {
		name, value, _ := strings.Cut(line, ":")
		found.Status[name] = strings.TrimSpace(value)
	}
	return found, err
}

func probePlan(scope *workspace.Scope) (sandbox.Plan, *fileview.View, error) {
	settings := &config.Settings{Files: scope.Settings.Files}
	settings.Isolation.Mode.Value = config.ReadOnly
	settings.Isolation.AllowNestedNamespaces = scope.Settings.Isolation.AllowNestedNamespaces
	settings.Network.AllowAllUnixSockets = scope.Settings.Network.AllowAllUnixSockets
	input := fileview.Input{Settings: settings, Dirs: scope.Dirs, Environ: []string{"PATH=/usr/bin:/bin"}}
	input.Project.Dir = "/"
	v, err := fileview.Build(input)
	if err == nil {
		err = v.Prepare()
	}
	if err != nil {
		return sandbox.Plan{}, nil, err
	}
	plan := v.Plan
	plan.Command = []string{"/bin/sh", "-c", statusScript}
	return plan, v, nil
}

// Gap says why a layer is missing, if it is.
func (p *Probe) Gap(layer sandbox.Layer) (cause string, found bool) {
	for _, gap := range p.gaps {
		if gap.Layer == layer {
			return gap.Cause, true
		}
	}
	return "", false
}

// A State says in one line whether commands get a sandbox here.
type State struct {
	Backend sandbox.Backend
	Usable  bool
	// Summary starts with "sandbox on", "sandbox unavailable" or "sandbox switched off".
	Summary string
}

// FindState starts a real sandbox, unless the settings switch it off.
func FindState(scope *workspace.Scope) State {
	backend := scope.Settings.Isolation.Backend
	if why := WhySwitchedOff(scope.Settings); why != "" {
		return State{Backend: backend, Summary: "sandbox switched off: " + why}
	}
	found, err := RunProbe(scope, backend)
	if err != nil {
		return State{Backend: backend, Summary: "sandbox unavailable; for the cause and the fix, run: egressbox doctor"}
	}
	return State{Backend: found.Backend, Usable: true, Summary: "sandbox on (" + string(found.Backend) + ")"}
}

// WhySwitchedOff returns "" unless the settings ask for no sandbox.
func WhySwitchedOff(settings *config.Settings) string {
	switch {
	case settings.Isolation.Mode.Value == config.FullAccess:
		return "full-access confines nothing"
	case settings.Isolation.Backend == sandbox.App:
		return "the app back end is no boundary"
	default:
		return ""
	}
}
