package run

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/sandbox"
)

func (s *Scope) hasFileView() bool {
	return !s.isFullAccess() && s.Settings.Isolation.Backend != sandbox.App
}

// view returns what the command would see, or nil if it would see everything.
// From then on, the settings follow no file that the command could replace.
func (s *Scope) view(options Options) (*fileview.View, error) {
	switch {
	case s.hasFileView():
		v, err := fileview.Build(s.viewInput())
		if err == nil {
			s.Settings = s.Settings.Pinning(v.CanReplace)
		}
		return v, err
	case s.isFullAccess():
		return nil, nil
	default:
		s.Settings = s.Settings.Pinning(s.IsInProject)
		return nil, s.checkAppBackend(options)
	}
}

// preview is view for a run that will not start, and so has no overlay's folders.
func (s *Scope) preview(options Options) (*fileview.View, error) {
	if !options.Overlay || !s.hasFileView() {
		return s.view(options)
	}
	input := s.viewInput()
	input.ProjectMount = &sandbox.Mount{Kind: sandbox.Writable, Source: filepath.Join(s.Dirs.State, "overlays", "RUN")}
	return fileview.Build(input)
}

// checkAppBackend refuses what the user has asked for and the app back end cannot give.
func (s *Scope) checkAppBackend(options Options) error {
	const advice = "use another back end, or drop it"
	if options.Overlay {
		return errors.New("the app back end cannot enforce --overlay; " + advice)
	}
	if mode := s.Settings.Isolation.Mode; mode.Value == config.ReadOnly {
		return fmt.Errorf("the app back end cannot enforce read-only mode (%s); %s", mode.Source, advice)
	}
	files := s.Settings.Filesystem
	for _, denied := range slices.Concat(files.DenyRead, files.DenyWrite, s.Settings.Isolation.Protected) {
		if !denied.Optional {
			return fmt.Errorf("the app back end cannot enforce the limit on %s (%s); %s", denied.Path, denied.Source, advice)
		}
	}
	return nil
}

// sandboxCanWrite reports whether a sandbox could have chosen what lies at a path of the host.
func (r *run) sandboxCanWrite(path string) bool {
	if r.view != nil {
		return r.view.SandboxCanWrite(path)
	}
	// With no boundary all is writable, but the project alone holds a stranger's files.
	return r.IsInProject(path)
}

// IsInProject reports whether a path, or what it leads to, lies in the project.
func (s *Scope) IsInProject(path string) bool {
	resolved, _ := filepath.EvalSymlinks(path)
	return fsutil.Within(path, s.Project.Root) || fsutil.Within(resolved, s.Project.Root)
}

// whyNoSaving refuses to replace a settings file that only a mount keeps from the
// sandbox: the mount would end with the old file.
func (r *run) whyNoSaving() error {
	if file := r.Settings.Files.User; r.Settings.IsPinned(file) {
		return fmt.Errorf("%s lies in a folder that the sandbox can write; add the rule once the run has ended", file)
	}
	return nil
}

// guard prepares the view, and watches over what its mounts cannot hold until finish is called.
func (r *run) guard(v *fileview.View, stop func()) (finish func(), err error) {
	if err := v.Prepare(); err != nil {
		return nil, err
	}
	guard, err := v.Guard(func(reason error) {
		stop()
		r.notices.warn(reason.Error())
	})
	if err != nil {
		return nil, err
	}
	return func() { r.notices.warn(guard.Finish()...) }, nil
}
