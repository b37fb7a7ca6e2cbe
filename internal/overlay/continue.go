package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/sandbox"
)

// Continue gives another command the overlay whose id is or starts with options.ID. The command sees
// the project as it is now, under the changes that are still pending. A copy stays a copy.
func (s Store) Continue(ctx context.Context, options Options) (*Active, error) {
	chosen, err := s.ChooseToContinue(options.Project, options.ID)
	if err != nil {
		return nil, err
	}
	s.folder = hosttrust.Resolve(s.folder).Path
	h, changes, err := s.open(chosen.ID, writing)
	if err != nil {
		return nil, err
	}
	active := &Active{lockedRun: h}
	if active.Mount, err = h.reopen(ctx, changes, options); err == nil && h.Method == Overlayfs {
		active.lister, err = h.startListing()
	}
	if err != nil {
		h.release()
		return nil, fmt.Errorf("cannot continue run %s, whose changes are kept: %w", h.id, printableError{err})
	}
	active.Method = h.Method
	return active, nil
}

// ChooseToContinue is [Store.Choose], but refuses another project's run.
func (s Store) ChooseToContinue(project, name string) (Run, error) {
	chosen, err := s.Choose(project, name)
	if err == nil && chosen.Problem == "" && chosen.Project != hosttrust.Resolve(project).Path {
		return Run{}, fmt.Errorf("run %s belongs to the project %s; continue it from there", chosen.ID, printable.Line(chosen.Project))
	}
	return chosen, err
}

// reopen leaves alone all that the list of changes refers to, so an interruption loses nothing.
// Only its last step hands the overlay to the new command.
func (h *lockedRun) reopen(ctx context.Context, changes changeSet, options Options) (sandbox.Mount, error) {
	if _, err := os.Lstat(h.path(journalFile)); err == nil {
		return sandbox.Mount{}, errors.New("its apply stopped part way; finish that with `egressbox changes apply` first")
	}
	both, err := h.openTrees()
	if err != nil {
		return sandbox.Mount{}, err
	}
	defer both.close()
	steps, err := h.check(both, changes, options.Protected)
	if err != nil {
		return sandbox.Mount{}, err
	}
	if err := h.checkContinuable(steps, options.MountPoints); err != nil {
		return sandbox.Mount{}, err
	}
	kept, err := keep(both, steps)
	if err != nil {
		return sandbox.Mount{}, err
	}
	if err := h.savePending(kept.entries, nil); err != nil {
		return sandbox.Mount{}, err
	}
	if h.Started, err = h.nextTick(); err != nil {
		return sandbox.Mount{}, err
	}
	top, err := both.project.statFolder(".")
	if err != nil {
		return sandbox.Mount{}, err
	}
	h.Inode, h.Command = stampOf(top).Inode, options.Command
	h.Protected = storeSet(string(h.Project), options.Protected.Union(h.Protected.load()))
	if options.NoOverlayfs || h.Method != Overlayfs {
		h.Method = Copy
	}
	if err := os.Chmod(h.path(filesFolder), 0o700); err != nil {
		return sandbox.Mount{}, err
	}
	if err := errors.Join(prune(both.files, kept, "."), fsutil.RemoveTree(h.path(workFolder)), os.RemoveAll(h.path(baselineFile))); err != nil {
		return sandbox.Mount{}, err
	}
	if both.files.forget(); h.Method == Overlayfs {
		err = errors.Join(hideDeleted(both.files, steps), os.Mkdir(h.path(workFolder), 0o700))
	} else {
		err = h.copyProject(ctx, options, kept)
	}
	for _, name := range slices.Backward(kept.folders) {
		if err == nil {
			err = both.files.chmod(name, kept.states[name].Mode)
		}
	}
	if err == nil {
		err = errors.Join(os.Chmod(h.path(filesFolder), top.Mode().Perm()|0o700), save(h.path(recordFile), h.record))
	}
	if err == nil {
		err = os.Rename(h.path(changesFile), h.path(earlierFile))
	}
	return h.mount(), err
}

// checkContinuable refuses changes that would undo a protection of the new command.
func (h *lockedRun) checkContinuable(steps []step, mountPoints []string) error {
	onTheWay := map[string]bool{}
	for _, point := range mountPoints {
		for ; point != string(h.Project) && fsutil.Within(point, string(h.Project)); point = filepath.Dir(point) {
			onTheWay[point] = true
		}
	}
	for _, s := range steps {
		keepsKind := s.After.Kind == s.now.Kind && s.After.Kind != Symlink || s.now.Kind == "" && s.After.Kind == Folder
		switch {
		case s.blocked == wasProtected:
			return fmt.Errorf("%q was %s; apply the rest with --skip-blocked, and start a new run", s.Path, wasProtected)
		case !keepsKind && onTheWay[filepath.Join(string(h.Project), filepath.FromSlash(string(s.Path)))]:
			return fmt.Errorf("it deleted or replaced %q, where the sandbox now has a path to protect or grant; apply or discard the run, and start a new one", s.Path)
		}
	}
	return nil
}

// keptPaths are the pending changes, and the folders that they lie in.
type keptPaths struct {
	entries []entry
	// states holds what the overlay is to have at each path.
	states map[string]state
	// folders has each folder before its contents.
	folders []string
}

func keep(both trees, steps []step) (keptPaths, error) {
	kept := keptPaths{states: map[string]state{}}
	var keepFolder func(name string) error
	keepFolder = func(name string) error {
		if _, known := kept.states[name]; known || name == "." {
			return nil
		}
		if err := keepFolder(path.Dir(name)); err != nil {
			return err
		}
		now, _, err := both.project.current(name)
		if now.Kind != Folder { // the user took it away, so bringing it back is a conflict
			was := state{Kind: Folder, Mode: 0o755}
			kept.entries, now = append(kept.entries, entry{Path: rawText(name), Before: was, After: was}), was
		}
		now.Mode |= 0o500
		kept.states[name], kept.folders = now, append(kept.folders, name)
		return err
	}
	for _, s := range steps {
		name := string(s.Path)
		if err := keepFolder(path.Dir(name)); err != nil {
			return kept, err
		}
		kept.entries, kept.states[name] = append(kept.entries, s.entry), s.After
		if s.After.Kind == Folder {
			kept.folders = append(kept.folders, name)
		}
	}
	return kept, nil
}

// prune removes all from the run's files that is not pending, so that nothing stale covers the project. It leaves folders writable.
func prune(files *tree, kept keptPaths, folder string) error {
	return files.each(folder, func(name string) error {
		parent, err := files.enter(folder)
		if err != nil {
			return err
		}
		switch kept.states[name].Kind {
		case "":
			if info, err := parent.root.Lstat(path.Base(name)); err != nil || !info.IsDir() {
				return errors.Join(err, parent.root.Remove(path.Base(name)))
			}
			return fsutil.RemoveFolder(parent.root, path.Base(name))
		case Folder:
			if err := files.chmod(name, 0o700); err != nil {
				return err
			}
			opened, err := files.open(name)
			if err != nil {
				return err
			}
			if err := errors.Join(clearOpaque(opened), opened.Close()); err != nil {
				return err
			}
			return prune(files, kept, name)
		}
		return nil
	})
}

// hideDeleted gives each pending deletion a whiteout of its own.
func hideDeleted(files *tree, steps []step) error {
	for _, s := range steps {
		if s.After.Kind != "" {
			continue
		}
		parent, err := files.enter(path.Dir(string(s.Path)))
		if errors.Is(err, errNoFolder) { // it goes with its folder
			continue
		} else if err != nil {
			return err
		}
		if err := makeWhiteout(parent.root, path.Base(string(s.Path))); err != nil {
			return err
		}
	}
	return nil
}

// sinceTheFirstCommand judges each path that an earlier command changed by what the project had then.
// So an edit of the user's stays a conflict, though the last command began after it.
func (h *lockedRun) sinceTheFirstCommand(entries []entry) ([]entry, error) {
	earlier, err := load[changeSet](h.path(earlierFile))
	if errors.Is(err, fs.ErrNotExist) {
		return entries, nil
	} else if err != nil {
		return nil, err
	}
	known := make(map[string]entry, len(earlier.Entries))
	for _, was := range earlier.Entries {
		known[string(was.Path)] = was
	}
	inRemovedFolder := func(name string) bool {
		for name = path.Dir(name); name != "."; name = path.Dir(name) {
			if was, isKnown := known[name]; isKnown {
				return was.After.Kind != Folder
			}
		}
		return false
	}
	var judged []entry
	hasChanges := map[string]bool{}
	for _, e := range slices.Backward(entries) {
		name := string(e.Path)
		was, isKnown := known[name]
		switch {
		case e.Conflict == userCannotRead, !isKnown && !inRemovedFolder(name):
		case was.Before != e.After:
			e.Before, e.Conflict = was.Before, was.Conflict
		case hasChanges[name] && e.After.Kind != Folder:
			e.Conflict = userEdit(was.Before, e.Before)
		default:
			continue // the commands together changed nothing here
		}
		judged, hasChanges[path.Dir(name)] = append(judged, e), true
	}
	slices.Reverse(judged)
	return judged, nil
}
