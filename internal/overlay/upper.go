package overlay

import (
	"io/fs"
	"os"
	"path"
	"slices"
)

// xattrs are overlayfs's attributes on a file or folder of the upper layer.
type xattrs struct {
	// opaque hides the project's folder of the same name.
	opaque bool
	// foreign is a marker that our mounts never make, so its meaning is unknown.
	foreign bool
}

// An ancestry is what a folder's ancestors mean for the paths in it.
type ancestry struct {
	// hidden: the project's files do not show through here.
	hidden bool
	// moved: the project's folder may have been moved here, with its files' old stamps.
	moved bool
	// made: the project had no folder here when the run began.
	made bool
}

// An upperScanner reads overlayfs's upper folder. The user's changes are told by
// their time stamps, and by the baseline as far as it reaches.
type upperScanner struct {
	*scanner
	baseline baseline
}

func (h *lockedRun) scanUpper(s *scanner) error {
	top, err := s.project.chain[0].root.Stat(".")
	if err != nil {
		return err
	}
	u := &upperScanner{s, h.baseline}
	if u.baseline == nil {
		u.baseline, _ = load[baseline](h.path(baselineFile)) // without one, more is in doubt
	}
	return u.folder(".", ancestry{moved: h.Inode != 0 && h.Inode != stampOf(top).Inode})
}

// checkFolders adds a conflict to each entry that overwrites something in a folder that may have been replaced.
func (h *lockedRun) checkFolders(entries []entry) error {
	if _, err := os.Lstat(h.path(journalFile)); err == nil {
		return nil // the stamps are an apply's own
	}
	project, err := h.openProject()
	if err != nil {
		return err
	}
	defer project.close()
	u := upperScanner{scanner: &scanner{trees: trees{project: project}, started: h.Started}}
	moved := map[string]bool{".": false}
	var isMoved func(folder string) bool
	isMoved = func(folder string) bool {
		if _, known := moved[folder]; !known {
			moved[folder] = isMoved(path.Dir(folder)) || u.mayHaveMoved(folder)
		}
		return moved[folder]
	}
	for i, e := range entries {
		if e.Conflict == "" && e.Before.Kind != "" && isMoved(path.Dir(string(e.Path))) {
			entries[i].Conflict = userMoved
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
	if err := u.compare(name, lower, info, u.conflict(name, lower, at)); err != nil {
		return err
	}
	if info.IsDir() {
		at.hidden = at.hidden || attrs.opaque
		return u.folder(name, u.below(name, lower, at))
	}
	return u.deleteContents(name, nil, u.below(name, lower, at))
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

func (u *upperScanner) conflict(name string, lower fs.FileInfo, at ancestry) string {
	existed, known := u.baseline.had(name)
	switch {
	case u.changedSinceStart(lower):
		return userChanged
	case lower != nil && at.moved:
		return userMoved
	case lower != nil:
		return ""
	case existed:
		return userDeleted
	case !known && !at.made && (at.moved || u.folderChanged(path.Dir(name))):
		return userMayHaveDeleted
	}
	return ""
}

func (u *upperScanner) below(name string, lower fs.FileInfo, at ancestry) ancestry {
	existed, known := u.baseline.had(name)
	at.made = at.made || kindOf(lower) != Folder || known && !existed
	at.moved = at.moved || kindOf(lower) == Folder && u.mayHaveMoved(name)
	return at
}

// mayHaveMoved reports whether a folder of the project may not be the one that its parent held when the run began.
func (u *upperScanner) mayHaveMoved(folder string) bool {
	info, err := u.project.statFolder(folder)
	if err != nil {
		return true
	}
	if was, known := u.baseline[rawText(folder)]; known {
		return was.Inode != stampOf(info).Inode
	}
	if !u.changedSinceStart(info) {
		return false
	}
	// A move stamps both the folder and its parent, but so does a new name in each.
	parent, err := u.project.chain[len(u.project.chain)-2].root.Stat(".")
	return err != nil || u.changedSinceStart(parent)
}

func (u *upperScanner) folderChanged(folder string) bool {
	info, err := u.project.statFolder(folder)
	return err != nil || u.changedSinceStart(info)
}

// delete records that a path of the project is gone, with all below it.
func (u *upperScanner) delete(name string, at ancestry) error {
	lower, _, err := u.project.lstat(name)
	if err != nil || lower == nil {
		return err
	}
	if err := u.compare(name, lower, nil, u.conflict(name, lower, at)); err != nil {
		return err
	}
	return u.deleteContents(name, nil, u.below(name, lower, at))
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
