package fileview

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/hosttrust"
)

// maxCleanupFolders bounds the search of a git folder that a sandbox has filled.
const maxCleanupFolders = 50_000

const maxCleanupNotices = 50

// A cleanup is what must be checked after a run, even one that was killed.
type cleanup struct {
	// Links are put back as they were.
	Links []hosttrust.Link `json:"links,omitempty"`
	Git   *gitSnapshot     `json:"git,omitempty"`
}

// A gitSnapshot is a repository's control files at launch.
type gitSnapshot struct {
	CommonDir string   `json:"commonDir"`
	Folders   []string `json:"folders"`
	Existing  []string `json:"existing"`
}

func (c cleanup) run() []string {
	var s cleaner
	for _, l := range c.Links {
		if swapped(l) {
			s.restore(l)
		}
	}
	if c.Git != nil {
		s.known = *c.Git
		s.search(c.Git.CommonDir)
		if _, err := os.Lstat(filepath.Join(c.Git.CommonDir, "HEAD")); err != nil {
			s.notice("%s has lost its HEAD, so git would look for a repository in files that the sandbox could write; check it before you run git", c.Git.CommonDir)
		}
	}
	return s.notices
}

// A cleaner renames and never deletes, since the user may have made the file.
type cleaner struct {
	known   gitSnapshot
	folders int
	notices []string
}

func (s *cleaner) notice(format string, args ...any) {
	switch {
	case len(s.notices) < maxCleanupNotices:
		s.notices = append(s.notices, fmt.Sprintf(format, args...))
	case len(s.notices) == maxCleanupNotices:
		s.notices = append(s.notices, "the run planted more than can be listed, and some of it may be left; check the git folder before you run git")
	}
}

// openFolder opens a folder that is reached through no link, and undoes a chmod meant to keep us out.
func openFolder(folder string) (*os.Root, error) {
	p := hosttrust.Resolve(folder)
	if !p.IsFolder() || len(p.Links) > 0 {
		return nil, fmt.Errorf("%s is no longer a plain folder", folder)
	}
	if p.Info.Mode()&0o700 != 0o700 {
		if err := os.Chmod(folder, p.Info.Mode()|0o700); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(opened, p.Info) {
		root.Close()
		return nil, fmt.Errorf("%s changed while it was checked", folder)
	}
	return root, nil
}

const asideMark = ".egressbox-set-aside-"

func (s *cleaner) setAside(folder *os.Root, name string) {
	path := filepath.Join(folder.Name(), name)
	// A name near the length limit must not make the rename fail.
	aside := name[:min(len(name), 100)] + asideMark + strings.ToLower(rand.Text()[:8])
	if err := folder.Rename(name, aside); err != nil {
		s.notice("%s was made during the run and could not be set aside (%v); remove it before you run git or egressbox here", path, err)
		return
	}
	s.notice("%s was made during the run and could take control outside the sandbox, so it is now named %s; rename it back if you trust it", path, aside)
}

func (s *cleaner) restore(l hosttrust.Link) {
	folder, err := openFolder(filepath.Dir(l.Path))
	if err == nil {
		defer folder.Close()
		name := filepath.Base(l.Path)
		if _, err := folder.Lstat(name); err == nil {
			s.setAside(folder, name)
		}
		err = folder.Symlink(l.Target, name)
	}
	if err != nil {
		s.notice("the link %s was changed during the run and could not be put back (%v); point it to %s again", l.Path, err, l.Target)
		return
	}
	s.notice("the link %s was changed during the run, and points to %s again", l.Path, l.Target)
}

// search sets aside the new control files of every git folder at or below a path.
func (s *cleaner) search(path string) {
	folder, err := openFolder(path)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = fs.ReadDir(folder.FS(), ".")
		defer folder.Close()
	}
	if err != nil {
		s.notice("cannot check for planted git hooks and config: %v; check %s before you run git", err, path)
		return
	}
	has := func(name string) bool { _, err := folder.Lstat(name); return err == nil }
	wasKnown := slices.Contains(s.known.Folders, path)
	isGitFolder := wasKnown || has("HEAD") && (has("objects") || has("commondir"))
	if isGitFolder {
		// By name and not from the listing, for file systems that ignore case.
		for _, name := range controlFiles {
			if has(name) && !slices.Contains(s.known.Existing, filepath.Join(path, name)) && !s.isPlainWorktreeFile(folder, name) {
				s.setAside(folder, name)
			}
		}
	}
	for _, entry := range entries {
		name := entry.Name()
		child := filepath.Join(path, name)
		leadsToKnown := slices.ContainsFunc(s.known.Folders, func(known string) bool { return strings.HasPrefix(known+"/", child+"/") })
		switch {
		case strings.Contains(name, asideMark) && entry.Type()&fs.ModeSymlink != 0, isGitFolder && slices.Contains(controlFiles[:], name) && !leadsToKnown:
		case wasKnown && !leadsToKnown && !strings.EqualFold(name, "modules") && !strings.EqualFold(name, "worktrees"):
		case entry.Type()&fs.ModeSymlink != 0:
			if !slices.Contains(s.known.Existing, child) {
				s.setAside(folder, name)
			}
		case !entry.IsDir():
		case leadsToKnown:
			s.search(child)
		case s.folders < maxCleanupFolders:
			s.folders++
			s.search(child)
		case s.folders == maxCleanupFolders:
			s.folders++
			s.notice("%s holds more than %d folders, too many to check for planted hooks and config; check it before you run git", s.known.CommonDir, maxCleanupFolders)
		}
	}
}

// isPlainWorktreeFile lets `git worktree add` keep its two pointers, which lead to the protected config.
func (s *cleaner) isPlainWorktreeFile(folder *os.Root, name string) bool {
	worktrees := filepath.Dir(folder.Name())
	if filepath.Base(worktrees) != "worktrees" || !slices.Contains(s.known.Folders, filepath.Dir(worktrees)) {
		return false
	}
	info, err := folder.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if name != "commondir" || info.Size() != int64(len("../..\n")) {
		return name == "gitdir"
	}
	content, err := folder.ReadFile(name)
	return err == nil && string(content) == "../..\n"
}
