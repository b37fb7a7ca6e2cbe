package run

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/overlay"
	"github.com/egressbox/egressbox/sandbox"
)

// startOnOverlay tries overlayfs, and then a copy of the project.
func (r *run) startOnOverlay(secrets *broker.Broker) (*sandbox.Sandbox, error) {
	root, err := r.ProjectRoot()
	if err != nil {
		return nil, fmt.Errorf("--overlay: %w", err)
	}
	options := overlay.Options{ID: r.id, Project: root, Command: r.command, Protected: protectedPaths(r.view), NoOverlayfs: r.options.OverlayCopy || runtime.GOOS != "linux"}
	box, err := r.startOnStandIn(secrets, options)
	if err == nil || options.NoOverlayfs || !errors.Is(err, sandbox.ErrUnavailable) {
		return box, err
	}
	r.notices.detail("overlayfs: " + strings.Join(strings.Fields(err.Error()), " "))
	options.NoOverlayfs = true
	return r.startOnStandIn(secrets, options)
}

func (r *run) startOnStandIn(secrets *broker.Broker, options overlay.Options) (*sandbox.Sandbox, error) {
	var active *overlay.Active
	err := r.untilSignal(func(ctx context.Context) (err error) {
		active, err = overlay.NewStore(r.Dirs.State).Create(ctx, options)
		return err
	})
	if active == nil {
		return nil, err
	}
	var box *sandbox.Sandbox
	if err == nil {
		box, err = r.startInView(secrets, &active.Mount)
	}
	if err != nil {
		// Nothing ran, so this only drops the overlay.
		_, finishErr := active.Finish()
		return nil, errors.Join(err, finishErr)
	}
	switch {
	case active.Method == overlay.Overlayfs:
		r.notices.detail("the project is behind overlayfs")
	case r.options.OverlayCopy:
		r.notices.detail("the command works on a " + string(active.Method) + " of the project")
	default:
		r.notices.hint("overlayfs is not available here, so the command works on a " + string(active.Method) + " of the project")
	}
	for _, path := range r.Settings.Filesystem.AllowWrite {
		if granted := r.view.Explain(path.Path); !path.Optional && granted.Level == access.Write && !fsutil.Within(granted.Path, options.Project) {
			r.notices.hint("--overlay keeps only the project aside; writes to " + path.Path + " take effect at once")
		}
	}
	r.atExit(func() {
		if summary, err := active.Finish(); err != nil {
			r.notices.warn(err.Error())
		} else {
			r.notices.hint(summary)
		}
	})
	return box, nil
}

func protectedPaths(v *fileview.View) []config.Path {
	paths, globs := v.Protected()
	var protected []config.Path
	for i, path := range slices.Concat(paths, globs) {
		protected = append(protected, config.Path{Path: path, IsGlob: i >= len(paths)})
	}
	return protected
}

// OverlayRefusals returns a test of whether today's settings for a project keep
// an overlay from being applied to a path.
func (p Place) OverlayRefusals(project string) (func(path string) bool, error) {
	if project == p.Project.Root {
		project = p.Project.Dir // a relative --config starts there
	}
	scope, err := Load(project, p.Request.Flags)
	if err != nil {
		return nil, err
	}
	// Here a glob holds for new files too, and the mode is about commands, not about the user.
	scope.Settings.Filesystem.GlobsMatchExistingOnly = true
	scope.Settings.Isolation.Mode.Value = config.WorkspaceWrite
	v, err := fileview.Build(scope.viewInput())
	if err != nil {
		return nil, err
	}
	paths, globs := v.Protected()
	return func(path string) bool {
		return slices.ContainsFunc(paths, func(protected string) bool { return fsutil.Within(path, protected) }) ||
			slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
	}, nil
}
