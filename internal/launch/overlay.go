package launch

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/overlay"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/sandbox"
)

// An Overlay says whether writes to the project are kept aside, and how.
type Overlay int

// The kinds.
const (
	NoOverlay   Overlay = iota
	AnyOverlay          // overlayfs, or else a copy of the project
	CopyOverlay         // never overlayfs
)

func (s *Sandbox) startOnOverlay(ctx context.Context) error {
	root, err := s.ProjectRoot()
	if err != nil {
		return fmt.Errorf("--overlay: %w", err)
	}
	options := overlay.Options{
		ID: s.ID, Project: root, Command: s.ShownCommand(), Protected: s.view.Protected(),
		NoOverlayfs: s.options.Overlay == CopyOverlay || runtime.GOOS != "linux" || s.view.ProjectIsAnothers(),
		Hidden: func(path string) bool {
			verdict := s.view.Rules.At(path)
			return verdict.Level == access.None && verdict.Rule.Effect == access.Limit
		},
	}
	for _, mount := range s.view.Plan.Mounts {
		options.MountPoints = append(options.MountPoints, mount.Path)
	}
	if err = s.tryOverlay(ctx, options); options.NoOverlayfs || !errors.Is(err, sandbox.ErrUnavailable) {
		return err
	}
	s.detail("overlayfs: " + strings.Join(strings.Fields(err.Error()), " "))
	options.NoOverlayfs = true
	return s.tryOverlay(ctx, options)
}

func (s *Sandbox) tryOverlay(ctx context.Context, options overlay.Options) error {
	store := overlay.NewStore(s.Dirs.State)
	open := store.Create
	if s.options.Continue != "" {
		open, options.ID = store.Continue, s.options.Continue
	}
	active, err := open(ctx, options)
	if err != nil {
		return err
	}
	stopWatching := func() {}
	if active.Method == overlay.Overlayfs {
		stopWatching, err = s.watchHidden(options)
	}
	if err == nil {
		err = s.startInView(ctx, &active.Mount)
	}
	if err != nil {
		stopWatching()
		// Nothing ran, so this drops a new overlay, and leaves a continued one as it was.
		_, finishErr := active.Finish()
		return errors.Join(err, finishErr)
	}
	switch {
	case active.Method == overlay.Overlayfs:
		s.detail("the project is behind overlayfs")
	case s.options.Overlay == CopyOverlay, s.options.Continue != "":
		s.detail("the command works on a " + string(active.Method) + " of the project")
	default:
		s.hint("overlayfs is not available here, so the command works on a " + string(active.Method) + " of the project")
	}
	for _, path := range s.Settings.Filesystem.AllowWrite {
		if granted := s.view.Explain(path.Path); !path.Optional && granted.Level == access.Write && !fsutil.Within(granted.Path, options.Project) {
			s.hint("--overlay keeps only the project aside; writes to " + path.Path + " take effect at once")
		}
	}
	s.atExit(func() {
		stopWatching()
		if summary, err := active.Finish(); err != nil {
			s.warn(err.Error())
		} else {
			s.hint(summary)
		}
	})
	return nil
}

// RunToContinue returns the id of the run that a name stands for, and changes nothing.
func RunToContinue(s *workspace.Scope, name string) (string, error) {
	earlier, err := overlay.NewStore(s.Dirs.State).ChooseToContinue(s.Project.Root, name)
	if err == nil && earlier.Problem != "" {
		err = fmt.Errorf("cannot continue run %s", earlier)
	} else if err == nil && earlier.Running {
		err = fmt.Errorf("cannot continue run %s: it is still running", earlier.ID)
	}
	return earlier.ID, err
}

// Protected returns what today's settings for a project keep an overlay from being applied to.
func Protected(p workspace.Place, project string) (protect.Set, error) {
	if project == p.Project.Root {
		project = p.Project.Dir // a relative --config starts there
	}
	scope, err := workspace.Load(project, p.Request.Flags)
	if err != nil {
		return protect.Set{}, err
	}
	// Here a glob holds for new files too, and the mode is about commands, not about the user.
	scope.Settings.Filesystem.GlobsMatchExistingOnly = true
	scope.Settings.Isolation.Mode.Value = config.WorkspaceWrite
	v, err := fileview.Build(viewInput(scope))
	if err != nil {
		return protect.Set{}, err
	}
	return v.Protected(), nil
}
