package overlay

import (
	"io/fs"
	"slices"
)

// xattrs are overlayfs's attributes on a file or folder of the upper layer.
type xattrs struct {
	// opaque hides the project's folder of the same name.
	opaque bool
	// copiedUp says that it began as something in the project.
	copiedUp bool
	// foreign is a marker that our mounts never make, so its meaning is unknown.
	foreign bool
}

// An ancestry is what a folder's ancestors mean for the paths in it.
type ancestry struct {
	// hidden: the project's files do not show through here.
	hidden bool
	// moved: the project's folder may have been moved here, with its files' old stamps.
	moved bool
	// entriesChanged: names have come or gone in the nearest folder that the project has.
	entriesChanged bool
}

// An upperScanner reads overlayfs's upper folder. No list was made of the project
// when the run began, so the user's changes are told by their time stamps.
type upperScanner struct {
	*scanner
	// orphans index the entries that were copied up from a path that the project does not have.
	orphans []int
}

func (s *scanner) scanUpper() error {
	top, err := s.project.chain[0].root.Stat(".")
	if err != nil {
		return err
	}
	u := &upperScanner{scanner: s}
	if err := u.folder(".", ancestry{entriesChanged: s.changedSinceStart(top)}); err != nil {
		return err
	}
	// An orphan was either renamed by the run or deleted by the user.
	known := map[rawText]bool{}
	for _, entry := range s.Entries {
		known[entry.Before.Content] = entry.Before.Kind == File
	}
	for _, i := range u.orphans {
		if orphan := &s.Entries[i]; !known[orphan.After.Content] {
			orphan.Conflict = userDeleted
		}
	}
	return nil
}

func (u *upperScanner) folder(folder string, at ancestry) error {
	names, err := u.files.list(folder)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := u.visit(name, at); err != nil {
			return err
		}
	}
	if at.hidden {
		return u.deleteContents(folder, names, at)
	}
	return nil
}

func (u *upperScanner) visit(name string, at ancestry) error {
	if err := u.count(name); err != nil {
		return err
	}
	info, err := u.lstatInRun(name)
	if err != nil {
		return err
	}
	if isWhiteout(info) {
		return u.delete(name, at)
	}
	if info, err = u.makeReadable(name, info); err != nil {
		return err
	}
	attrs, err := u.xattrsOf(name, info)
	if err != nil {
		return err
	}
	if kindOf(info) == Special || attrs.foreign {
		u.Ignored = append(u.Ignored, rawText(name))
		return nil
	}
	lower, _, err := u.project.lstat(name)
	if err != nil {
		return err
	}
	if err := u.compare(name, lower, info, u.conflict(lower, at)); err != nil {
		return err
	}
	if lower == nil && attrs.copiedUp && at.entriesChanged {
		u.orphans = append(u.orphans, len(u.Entries)-1)
	}
	if info.IsDir() {
		at.hidden = at.hidden || attrs.opaque
		return u.folder(name, u.below(lower, at))
	}
	return u.deleteContents(name, nil, u.below(lower, at))
}

func (u *upperScanner) xattrsOf(name string, info fs.FileInfo) (xattrs, error) {
	if kind := kindOf(info); kind != File && kind != Folder {
		return xattrs{}, nil
	}
	file, err := u.files.open(name)
	if err != nil {
		return xattrs{}, err
	}
	defer file.Close()
	return readXattrs(file)
}

func (u *upperScanner) conflict(lower fs.FileInfo, at ancestry) string {
	if lower != nil && (at.moved || u.changedSinceStart(lower)) {
		return userChanged
	}
	return ""
}

func (u *upperScanner) below(lower fs.FileInfo, at ancestry) ancestry {
	if kindOf(lower) == Folder {
		// A new name in a folder sets both its stamps. Moving the folder sets one.
		stamp := stampOf(lower)
		at.entriesChanged = u.changedSinceStart(lower)
		at.moved = at.moved || at.entriesChanged && stamp.Changed != stamp.Modified
	}
	return at
}

// delete records that a path of the project is gone, with all below it.
func (u *upperScanner) delete(name string, at ancestry) error {
	lower, _, err := u.project.lstat(name)
	if err != nil || lower == nil {
		return err
	}
	if err := u.compare(name, lower, nil, u.conflict(lower, at)); err != nil {
		return err
	}
	return u.deleteContents(name, nil, u.below(lower, at))
}

func (u *upperScanner) deleteContents(folder string, except []string, at ancestry) error {
	return u.project.each(folder, func(name string) error {
		if _, kept := slices.BinarySearch(except, name); kept {
			return nil
		}
		if err := u.count(name); err != nil {
			return err
		}
		return u.delete(name, at)
	})
}
