package launch

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/sandbox"
)

func viewInput(s *workspace.Scope) fileview.Input {
	return fileview.Input{Settings: s.Settings, Project: s.Project, Dirs: s.Dirs, Environ: s.Request.Env}
}

func hasFileView(s *workspace.Scope) bool {
	return !s.IsFullAccess() && s.Settings.Isolation.Backend != sandbox.App
}

// buildView returns what the command would see, or nil if it would see everything.
// From then on, the settings follow no file that the command could replace.
func buildView(s *workspace.Scope, overlay Overlay) (*fileview.View, error) {
	switch {
	case hasFileView(s):
		v, err := fileview.Build(viewInput(s))
		if err == nil {
			s.Settings = s.Settings.Pinning(v.CanReplace)
		}
		return v, err
	case s.IsFullAccess():
		return nil, nil
	default:
		// With no boundary all is writable, but the project alone holds a stranger's files.
		s.Settings = s.Settings.Pinning(hosttrust.Record{}.With(s.Project.Root).CouldWrite)
		return nil, checkAppBackend(s.Settings, overlay)
	}
}

// Preview returns the view of a run that will not start, or nil if it would see everything.
func Preview(s *workspace.Scope, overlay Overlay) (*fileview.View, error) {
	if overlay == NoOverlay || !hasFileView(s) {
		return buildView(s, overlay)
	}
	input := viewInput(s)
	input.ProjectMount = &sandbox.Mount{Kind: sandbox.Writable, Source: filepath.Join(s.Dirs.State, "overlays", "RUN")}
	return fileview.Build(input)
}

// checkAppBackend refuses what the user has asked for and the app back end cannot give.
func checkAppBackend(settings *config.Settings, overlay Overlay) error {
	const advice = "use another back end, or drop it"
	if overlay != NoOverlay {
		return errors.New("the app back end cannot enforce --overlay; " + advice)
	}
	if mode := settings.Isolation.Mode; mode.Value == config.ReadOnly {
		return fmt.Errorf("the app back end cannot enforce read-only mode (%s); %s", mode.Source, advice)
	}
	for _, denied := range slices.Concat(settings.Filesystem.DenyRead, settings.Filesystem.DenyWrite, settings.Isolation.Protected) {
		if !denied.Optional {
			return fmt.Errorf("the app back end cannot enforce the limit on %s (%s); %s", denied.Path, denied.Source, advice)
		}
	}
	return nil
}

// CanSee reports whether a command could read or write the host's file at an absolute path. With no boundary that is not asked.
func (s *Sandbox) CanSee(path string) bool {
	return s.view != nil && s.view.Explain(path).Level > access.None
}
