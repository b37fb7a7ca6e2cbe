package fileview

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/sandbox"
)

// The bounds of the search for work that is thrown away. A folder that is past one is named whole.
const (
	maxLossEntries = 20_000
	maxLossDepth   = 16
	maxLossesNamed = 8
)

// ScratchFolders returns those of the sandbox's own folders in which a command may leave work by mistake.
func (v *View) ScratchFolders() (folders []string) {
	for _, mount := range v.Plan.Mounts {
		if mount.Kind == sandbox.Scratch && v.caches[mount.Path] == "" && !slices.Contains(v.temporary, mount.Path) {
			folders = append(folders, mount.Path)
		}
	}
	return folders
}

// ThrownAway returns notices that name the work left in [View.ScratchFolders], which it takes open
// and closes, or in the run's own home on macOS. Call it once the sandbox is dead, before [View.Discard].
func (v *View) ThrownAway(opened map[string]*os.Root) (notices []string) {
	folders := v.ScratchFolders()
	if v.runDir != nil {
		folders = []string{v.home}
		if root, err := os.OpenRoot(v.runDir.home()); err == nil {
			opened = map[string]*os.Root{v.home: root}
		}
	}
	s := v.newLossSearch()
	for _, folder := range folders {
		err := errors.New("it could not be opened")
		if s.root, s.top, s.entries = opened[folder], folder, 0; s.root != nil {
			err = s.searchShared(folder)
			s.root.Close()
		}
		if err != nil && len(notices) < maxLossesNamed {
			notices = append(notices, fmt.Sprintf("anything that the command left in %s was thrown away, and cannot be named: %v", folder, err))
		}
	}
	if len(s.losses) > 0 {
		notices = append(notices, s.describe())
	}
	return notices
}

// A loss is a file that is thrown away, or the innermost folder around several.
type loss struct {
	path string
	// grant is what --write has to name.
	grant    string
	isFolder bool
}

type lossSearch struct {
	*View
	// planned is what egressbox put in the folders, with the target of each link.
	planned map[string]string
	// shared are folders that hold unrelated things, and so are too much to grant.
	shared  map[string]bool
	root    *os.Root
	top     string // the path of root
	entries int
	losses  []loss
}

func (v *View) newLossSearch() *lossSearch {
	s := &lossSearch{View: v, planned: map[string]string{}, shared: map[string]bool{}}
	if v.runDir == nil {
		for _, mount := range v.Plan.Mounts {
			if s.planned[mount.Path] = ""; mount.Kind == sandbox.Symlink {
				s.planned[mount.Path] = mount.Source
			}
		}
	} else {
		for _, path := range slices.Concat(slices.Collect(maps.Keys(v.runDir.files)), slices.Collect(maps.Keys(v.runDir.links))) {
			if name, inHome := strings.CutPrefix(path, v.runDir.home()); inHome {
				s.planned[v.home+name] = v.runDir.links[path]
			}
		}
	}
	for path := range s.planned {
		for folder := filepath.Dir(path); !s.shared[folder]; folder = filepath.Dir(folder) {
			s.shared[folder] = true
		}
	}
	for _, name := range sharedHomeFolders {
		s.shared[filepath.Join(v.home, name)] = true
	}
	return s
}

// searchShared notes a loss for each entry that holds work.
func (s *lossSearch) searchShared(folder string) error {
	return s.each(folder, func(path string, entry fs.DirEntry) bool {
		switch {
		case !entry.IsDir():
			s.losses = append(s.losses, loss{path: path, grant: path})
		case !s.shared[path]:
			if found, ok := s.search(path, 1); ok {
				s.losses = append(s.losses, found)
			}
		case s.searchShared(path) != nil:
			s.losses = append(s.losses, loss{path, path, true})
		}
		return true
	})
}

// search returns the narrowest loss that covers all the work in a folder.
func (s *lossSearch) search(folder string, depth int) (found loss, ok bool) {
	whole := loss{folder, folder, true}
	if depth == maxLossDepth {
		return whole, true
	}
	err := s.each(folder, func(path string, entry fs.DirEntry) bool {
		inner, holdsWork := loss{path: path, grant: folder}, true
		if entry.IsDir() {
			inner, holdsWork = s.search(path, depth+1)
		}
		if holdsWork && ok {
			found = whole
			return false
		} else if holdsWork {
			found, ok = inner, true
		}
		return true
	})
	if err != nil {
		return whole, true
	}
	return found, ok
}

// each calls visit for the entries that may be work or hold some, until it returns false.
func (s *lossSearch) each(folder string, visit func(path string, entry fs.DirEntry) bool) error {
	// On macOS a process can outlive the run, and put a pipe here.
	file, err := s.root.OpenFile(s.inRoot(folder), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	for {
		entries, err := file.ReadDir(64)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errors.Unwrap(err)
		}
		for _, entry := range entries {
			if s.entries++; s.entries > maxLossEntries {
				return fmt.Errorf("there are more than %d files", maxLossEntries)
			}
			if path := filepath.Join(folder, entry.Name()); s.mayBeWork(path, entry.Type()) && !visit(path, entry) {
				return nil
			}
		}
	}
}

func (s *lossSearch) inRoot(path string) string { return "." + path[len(s.top):] }

func (s *lossSearch) mayBeWork(path string, kind fs.FileMode) bool {
	if target, isPlanned := s.planned[path]; target != "" {
		now, _ := s.root.Readlink(s.inRoot(path))
		return now != target
	} else if isPlanned || kind&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return false
	}
	return !isToolScratch(path, s.home) && path != envlist.Get(s.Plan.Env, "TMPDIR") && path != envlist.Get(s.Plan.Env, runtimeDirVariable)
}

func (s *lossSearch) describe() string {
	slices.SortFunc(s.losses, func(a, b loss) int { return strings.Compare(a.path, b.path) })
	var names, flags []string
	var anyAbsent bool
	for _, l := range s.losses[:min(len(s.losses), maxLossesNamed)] {
		name := s.asTyped(l.path)
		if l.isFolder {
			name = "the files in " + name
		}
		if rule := s.Rules.At(l.grant).Rule; rule.Effect == access.Limit {
			name += " (which " + rule.Name + " covers)"
		} else {
			flags = append(flags, "--write "+s.asTyped(l.grant))
			_, err := os.Lstat(l.grant)
			anyAbsent = anyAbsent || fsutil.IsAbsent(err)
		}
		names = append(names, name)
	}
	text := "thrown away with the sandbox: " + strings.Join(names, ", ")
	if more := len(s.losses) - len(names); more > 0 {
		text += fmt.Sprintf(", and %d more", more)
	}
	if flags != nil {
		text += "; to keep that next time, add " + strings.Join(flags, " ")
	}
	if anyAbsent {
		text += " (create it on the host first)"
	}
	return text
}

// asTyped spells a path that the command chose so that it is safe to paste into a shell.
func (s *lossSearch) asTyped(path string) string {
	if name, inHome := strings.CutPrefix(path, s.dirs.Home+"/"); inHome {
		return "~/" + shellWord(name)
	}
	return shellWord(path)
}
