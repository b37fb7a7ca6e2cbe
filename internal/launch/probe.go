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
	*sandbox.Sandbox // which has ended
	Status           map[string]string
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
	v, err := probeView(scope)
	if err != nil {
		return nil, err
	}
	defer v.Discard() //nolint:errcheck // a later run removes what is left
	if err := v.Prepare(); err != nil {
		return nil, err
	}
	v.Plan.Command = []string{"/bin/sh", "-c", statusScript}
	output, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	box, err := sandbox.Start(v.Plan, sandbox.Options{Backend: backend, Stdout: writer, Stderr: writer, Untrusted: scope.Trust().CouldWrite})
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
	found := &Probe{box, map[string]string{}}
	for line := range strings.Lines(string(said)) {
		name, value, _ := strings.Cut(line, ":")
		found.Status[name] = strings.TrimSpace(value)
	}
	return found, err
}

func probeView(scope *workspace.Scope) (*fileview.View, error) {
	settings := &config.Settings{Files: scope.Settings.Files}
	settings.Isolation.Mode.Value = config.ReadOnly
	settings.Isolation.AllowNestedNamespaces = scope.Settings.Isolation.AllowNestedNamespaces
	settings.Network.AllowAllUnixSockets = scope.Settings.Network.AllowAllUnixSockets
	input := fileview.Input{Settings: settings, Dirs: scope.Dirs, Environ: []string{"PATH=/usr/bin:/bin"}}
	input.Project.Dir = "/"
	return fileview.Build(input)
}

// Gap says why a layer is missing, if it is.
func (p *Probe) Gap(layer sandbox.Layer) (cause string, found bool) {
	for _, gap := range p.Gaps {
		if gap.Layer == layer {
			return gap.Cause, true
		}
	}
	return "", false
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
