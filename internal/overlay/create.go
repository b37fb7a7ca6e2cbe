package overlay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/sandbox"
)

// Options describe the run that an overlay is for.
type Options struct {
	// ID is the run's: letters, digits, - and _.
	ID      string
	Project string
	Command []string
	// Protected holds the run's protected and denyWrite paths and globs.
	// [Store.Apply] refuses them, whatever the settings say by then.
	Protected protect.Set
	// Hidden reports whether the run may not read an absolute path. A copy has an empty file or folder there.
	Hidden func(path string) bool
	// MountPoints are the absolute paths that the sandbox mounts something on.
	MountPoints []string
	// NoOverlayfs asks for a clone or, failing that, a copy.
	NoOverlayfs bool
}

// An Active overlay belongs to a run that is going. It is locked until Finish.
type Active struct {
	// Mount takes the place of the project's writable mount.
	Mount     sandbox.Mount
	Method    Method
	lockedRun *lockedRun
	lister    *lister
}

// Create makes an overlay. With overlayfs it does not wait for more than the top of the project to be listed.
func (s Store) Create(ctx context.Context, options Options) (*Active, error) {
	active, err := s.create(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot make the overlay: %w", err)
	}
	return active, nil
}

func (s Store) create(ctx context.Context, options Options) (*Active, error) {
	if !isValidID(options.ID) || !filepath.IsAbs(options.Project) {
		return nil, fmt.Errorf("%q and %q are not a run's id and an absolute path", options.ID, options.Project)
	}
	project, err := filepath.EvalSymlinks(options.Project)
	if err != nil {
		return nil, err
	}
	s.folder = hosttrust.Resolve(s.folder).Path
	if fsutil.Within(s.folder, project) || fsutil.Within(project, s.folder) {
		return nil, fmt.Errorf("the project and %s lie one inside the other; set XDG_STATE_HOME to a folder elsewhere", s.folder)
	}
	if err := os.MkdirAll(s.folder, 0o700); err != nil {
		return nil, err
	}
	h := &lockedRun{Store: s, id: options.ID, record: record{
		Project: rawText(project), Command: options.Command, Method: Overlayfs, Protected: storeSet(project, options.Protected),
	}}
	if err := os.Mkdir(h.path(""), 0o700); err != nil {
		return nil, err
	}
	if h.lock, err = acquire(h.path(lockFile), writing); err != nil {
		return nil, errors.Join(err, fsutil.RemoveTree(h.path("")))
	}
	options.NoOverlayfs = options.NoOverlayfs || !takesXattrs(h.path(""))
	active := &Active{lockedRun: h}
	if active.Mount, err = h.prepare(ctx, options); err == nil && h.Method == Overlayfs {
		active.lister, err = h.startListing()
	}
	if err != nil {
		h.release()
		return nil, errors.Join(err, fsutil.RemoveTree(h.path("")))
	}
	active.Method = h.Method
	return active, nil
}

func (h *lockedRun) prepare(ctx context.Context, options Options) (sandbox.Mount, error) {
	project, files := string(h.Project), h.path(filesFolder)
	top, err := os.Stat(project)
	if err != nil {
		return sandbox.Mount{}, err
	}
	if h.Started, err = h.nextTick(); err != nil {
		return sandbox.Mount{}, err
	}
	h.Inode = stampOf(top).Inode
	if options.NoOverlayfs {
		h.Method = Copy
	}
	// The record comes first, so that a copy that is cut short can be listed and discarded.
	if err := errors.Join(save(h.path(recordFile), h.record), os.Mkdir(files, 0o700), os.Chmod(files, top.Mode().Perm()|0o700)); err != nil {
		return sandbox.Mount{}, err
	}
	if options.NoOverlayfs {
		return h.mount(), h.copyProject(ctx, options, keptPaths{})
	}
	return h.mount(), os.Mkdir(h.path(workFolder), 0o700)
}

func (h *lockedRun) mount() sandbox.Mount {
	project, files := string(h.Project), h.path(filesFolder)
	if h.Method != Overlayfs {
		return sandbox.Mount{Kind: sandbox.Writable, Path: project, Source: files}
	}
	return sandbox.Mount{Kind: sandbox.Overlay, Path: project, Source: project, Upper: files, Work: h.path(workFolder)}
}

// nextTick returns a time that is after the stamp of every change so far, and
// not after that of any to come. The file system's clock lags behind time.Now.
func (h *lockedRun) nextTick() (time.Time, error) {
	clock, err := os.Create(h.path(clockFile))
	if err != nil {
		return time.Time{}, err
	}
	defer clock.Close()
	const maxAttempts = 20 // some file systems tick in seconds; there, recent changes count as later ones
	var first int64
	for attempt := 0; ; attempt++ {
		if _, err := clock.Write([]byte{0}); err != nil {
			return time.Time{}, err
		}
		info, err := clock.Stat()
		if err != nil {
			return time.Time{}, err
		}
		switch now := stampOf(info).Changed; {
		case attempt == 0:
			first = now
		case now > first || attempt == maxAttempts:
			return time.Unix(0, now), nil
		default:
			time.Sleep(time.Millisecond)
		}
	}
}

// Finish is called once the sandbox has gone. It records the changes, drops the
// overlay if there are none, and returns one line for the user.
func (a *Active) Finish() (summary string, err error) {
	h := a.lockedRun
	defer h.release()
	if a.lister != nil {
		h.baseline = a.lister.stop()
	}
	changes, err := h.loadOrScan()
	if err != nil {
		return "", err
	}
	if len(changes.Entries) == 0 {
		return "the run changed nothing in the project" + changes.ignoredNote(), h.drop()
	}
	return fmt.Sprintf("the run's changes are kept aside (%s)%s; see `egressbox changes diff %s`, then `apply` or `discard`",
		summarize(describe(changes.steps())), changes.ignoredNote(), h.id), nil
}
