package overlay

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// A manifestEntry is one path of the project as it was copied.
type manifestEntry struct {
	Path      rawText     `json:"path"`
	Kind      Kind        `json:"kind"`
	Mode      fs.FileMode `json:"mode"`
	InProject stamp       `json:"project"`
	InCopy    stamp       `json:"copy"`
}

// matches reports whether info is still as it was. A folder's stamp changes with its contents, so it does not count.
func (o manifestEntry) matches(info fs.FileInfo, was stamp) bool {
	if kindOf(info) == Folder {
		return o.Kind == Folder && o.Mode == info.Mode().Perm()
	}
	return kindOf(info) == o.Kind && stampOf(info) == was
}

type copier struct {
	scanner
	manifest []manifestEntry
	// root is the project's path.
	root    string
	options Options
	// kept is what the copy already holds, where a run is continued.
	kept keptPaths
	// cloned and copied say whether any file was.
	cloned, copied bool
}

func (h *lockedRun) copyProject(ctx context.Context, options Options, kept keptPaths) error {
	both, err := h.openTrees()
	if err != nil {
		return err
	}
	defer both.close()
	c := &copier{scanner: scanner{trees: both}, root: string(h.Project), options: options, kept: kept}
	if err := c.folder(ctx, ".", c.files.chain[0].root); err != nil {
		return printableError{err}
	}
	if err := c.recordKept(); err != nil {
		return printableError{err}
	}
	if _, err := h.nextTick(); err != nil { // so that the run's first write changes a stamp
		return err
	}
	if err := save(h.path(manifestFile), c.manifest); err != nil || !c.cloned || c.copied {
		return err
	}
	h.Method = Clone
	return save(h.path(recordFile), h.record)
}

// recordKept gives the kept paths no stamp in the copy, so that the scan compares each.
func (c *copier) recordKept() error {
	for _, name := range slices.SortedFunc(maps.Keys(c.kept.states), comparePaths) {
		info, _, err := c.project.lstat(name)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		} else if info != nil {
			c.manifest = append(c.manifest, manifestEntry{Path: rawText(name), Kind: kindOf(info), Mode: info.Mode().Perm(), InProject: stampOf(info)})
		}
	}
	slices.SortFunc(c.manifest, func(a, b manifestEntry) int { return comparePaths(string(b.Path), string(a.Path)) })
	return nil
}

// fill copies the project's files into a kept folder.
func (c *copier) fill(ctx context.Context, name string, parent *os.Root) error {
	if _, err := c.project.list(name); errors.Is(err, fs.ErrPermission) || c.isHidden(name) {
		return nil
	}
	return c.subfolder(ctx, name, parent)
}

func (c *copier) isHidden(name string) bool {
	return c.options.Hidden != nil && c.options.Hidden(filepath.Join(c.root, filepath.FromSlash(name)))
}

func (c *copier) folder(ctx context.Context, folder string, into *os.Root) error {
	return c.project.each(folder, func(name string) error {
		if err := errors.Join(ctx.Err(), c.count(name)); err != nil {
			return err
		}
		if pending, isKept := c.kept.states[name]; !isKept {
			return c.copy(ctx, name, into)
		} else if pending.Kind == Folder {
			return c.fill(ctx, name, into)
		}
		return nil
	})
}

// copy leaves out special files, and what the user cannot read or has just deleted.
// Where a mask will go, it leaves an empty file or folder, or the launcher would make one and that would count as a change.
func (c *copier) copy(ctx context.Context, name string, into *os.Root) error {
	info, _, err := c.project.lstat(name)
	if err != nil {
		return err
	}
	if info == nil {
		return nil
	}
	base, kind, mode := path.Base(name), kindOf(info), info.Mode().Perm()
	switch kind {
	case Symlink:
		var target string
		if target, err = c.project.readlink(name); err == nil {
			err = into.Symlink(target, base)
		}
	case File, Folder:
		source, openErr := c.openReadable(name, kind)
		isLocked := errors.Is(openErr, fs.ErrPermission)
		inProject := filepath.Join(c.root, filepath.FromSlash(name))
		isHidden := c.isHidden(name)
		switch {
		case openErr == nil:
			defer source.Close()
		case errors.Is(openErr, fs.ErrNotExist), isLocked && !isHidden && !c.options.Protected.HasPath(inProject):
			return nil
		case !isLocked:
			return openErr
		}
		switch onlyForMask := isHidden || isLocked; {
		case onlyForMask && kind == File:
			err = into.WriteFile(base, nil, 0o600)
		case onlyForMask:
			mode |= 0o700 // the scan looks inside
			err = into.Mkdir(base, 0o700)
		case kind == File:
			err = c.file(source, into, base)
		default:
			if err = into.Mkdir(base, 0o700); err == nil {
				err = c.subfolder(ctx, name, into)
			}
		}
		if err == nil { // build tools go by modification times
			err = errors.Join(into.Chtimes(base, time.Time{}, info.ModTime()), into.Chmod(base, mode))
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	copied, err := into.Lstat(base)
	if err == nil {
		c.manifest = append(c.manifest, manifestEntry{rawText(name), kind, mode, stampOf(info), stampOf(copied)})
	}
	return err
}

// openReadable also refuses a folder that can be listed but not searched.
func (c *copier) openReadable(name string, kind Kind) (*os.File, error) {
	if kind == Folder {
		if _, err := c.project.enter(name); errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return c.project.open(name)
}

func (c *copier) subfolder(ctx context.Context, name string, parent *os.Root) error {
	into, err := parent.OpenRoot(path.Base(name))
	if err != nil {
		return err
	}
	defer into.Close()
	return c.folder(ctx, name, into)
}

func (c *copier) file(source *os.File, into *os.Root, base string) error {
	if !c.copied && cloneFile(source, into, base) == nil {
		c.cloned = true
		return nil
	}
	c.copied = true
	target, err := into.Create(base)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// A copyScanner compares a copy with its manifest.
type copyScanner struct {
	*scanner
	// unseen starts as the whole manifest. What is left at the end was deleted.
	unseen map[string]manifestEntry
}

func (s *scanner) scanCopy(manifestPath string) error {
	manifest, err := load[[]manifestEntry](manifestPath)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the copy was cut short, so the command never ran")
	} else if err != nil {
		return err
	}
	c := copyScanner{s, make(map[string]manifestEntry, len(manifest))}
	for _, was := range manifest {
		c.unseen[string(was.Path)] = was
	}
	if err := c.files.each(".", c.visit); err != nil {
		return err
	}
	ignored := map[string]bool{}
	for _, name := range s.Ignored {
		ignored[string(name)] = true
	}
	for _, was := range slices.Backward(manifest) { // folders now come before their contents
		name := string(was.Path)
		if _, deleted := c.unseen[name]; !deleted {
			continue
		}
		if ignored[path.Dir(name)] {
			ignored[name] = true
		} else if err := c.changed(name, was, nil); err != nil {
			return err
		}
	}
	return nil
}

func (c copyScanner) visit(name string) error {
	was, existed := c.unseen[name]
	delete(c.unseen, name)
	if !existed {
		if err := c.count(name); err != nil {
			return err
		}
	}
	info, err := c.lstatInRun(name)
	if err != nil {
		return err
	}
	if kindOf(info) == Special {
		c.Ignored = append(c.Ignored, rawText(name))
		return nil
	}
	if !was.matches(info, was.InCopy) {
		if info, err = c.makeReadable(name, info); err != nil {
			return err
		}
		if err := c.changed(name, was, info); err != nil {
			return err
		}
	}
	if info.IsDir() {
		return c.files.each(name, c.visit)
	}
	return nil
}

func (c copyScanner) changed(name string, was manifestEntry, inRun fs.FileInfo) error {
	inProject, _, err := c.project.lstat(name)
	if errors.Is(err, fs.ErrPermission) && was.Kind == "" {
		// The copy left that folder out, and the run made one of its name.
		return c.compare(name, nil, inRun, userCannotRead)
	} else if err != nil {
		return err
	}
	conflict := ""
	switch {
	case was.Kind == "" && inProject == nil:
	case was.Kind == "":
		conflict = userMade
	case inProject == nil:
		conflict = userDeleted
	case !was.matches(inProject, was.InProject), was.Kind != Folder && c.changedSinceStart(inProject):
		conflict = userChanged
	}
	return c.compare(name, inProject, inRun, conflict)
}
