package gitguard

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/egressbox/egressbox/internal/fileview/quarantine"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

const maxFileSize = 4 << 20

// list opens a folder that the caller closes, or returns nil.
func (c *Checker) list(path string) (*os.Root, []fs.DirEntry) {
	folder, err := quarantine.Open(path, c.survey == nil)
	if err == nil {
		var entries []fs.DirEntry
		if entries, err = fs.ReadDir(folder.FS(), "."); err == nil {
			return folder, entries
		}
		folder.Close()
	}
	// git makes and removes folders all the time. One that is back already wakes the next check.
	if _, gone := os.Lstat(path); !fsutil.IsAbsent(gone) && !errors.Is(err, fs.ErrNotExist) || path == c.baseline.CommonDir {
		c.notice("cannot check for planted git hooks and config: %v; check %s before you run git", err, path)
	}
	return nil, nil
}

// search judges the control files of every git folder at or below a path.
func (c *Checker) search(path string) {
	if c.held[path] {
		c.found[path] = true
		return
	}
	folder, entries := c.list(path)
	if folder == nil {
		return
	}
	defer folder.Close()
	has := func(name string) bool { _, err := folder.Lstat(name); return err == nil }
	isGitFolder := c.known[path] || has("HEAD") && (has("objects") || has("commondir") || c.survey != nil)
	if isGitFolder {
		c.found[path] = true
		c.watch(path, append([]string{"HEAD", "index", "modules", "worktrees"}, ControlFiles...)...)
		// By name and not from the listing, for file systems that ignore case.
		for _, name := range ControlFiles {
			c.checkControlFile(folder, name)
		}
	} else {
		c.watch(path)
	}
	for _, entry := range entries {
		name := entry.Name()
		child, isLink := filepath.Join(path, name), entry.Type()&fs.ModeSymlink != 0
		holdsOthers := strings.EqualFold(name, "modules") || strings.EqualFold(name, "worktrees")
		switch {
		case c.aboveKnown[child] && entry.IsDir():
			c.search(child)
		case isLink && quarantine.IsName(name), isGitFolder && slices.Contains(ControlFiles, name):
		// A new folder may have been given a HEAD to hide the git folders below it.
		case isGitFolder && (c.known[path] || c.survey != nil) && !holdsOthers:
		case isLink:
			c.checkLink(folder, name)
		case entry.IsDir() && c.hasRoom():
			c.search(child)
		}
	}
}

func (c *Checker) checkLink(folder *os.Root, name string) {
	path := filepath.Join(folder.Name(), name)
	target, err := folder.Readlink(name)
	if c.survey != nil {
		c.survey.Links = append(c.survey.Links, hosttrust.Link{Path: path, Target: target})
	}
	if err == nil && !c.held[path] && !c.trusts(path, "link", target) {
		c.setAside(folder, name)
	}
}

func (c *Checker) checkControlFile(folder *os.Root, name string) {
	path := filepath.Join(folder.Name(), name)
	info, err := folder.Lstat(name)
	if c.held[path] || err != nil {
		return
	}
	if c.survey != nil {
		c.survey.Controls = append(c.survey.Controls, path)
	}
	if name == "hooks" && info.IsDir() {
		c.checkHooks(path)
		return
	}
	kind, content := c.read(folder, name)
	switch {
	case kind == absent:
	case kind == regular && strings.HasPrefix(name, "config"):
		c.checkConfig(folder, name, content)
	case c.trusts(path, string(kind), content), kind == regular && c.isWorktreePointer(folder.Name(), name, content):
	default:
		c.setAside(folder, name)
	}
}

// isWorktreePointer lets `git worktree add` keep its two files, which lead to the
// repository's own config. Each is empty for an instant.
func (c *Checker) isWorktreePointer(folder, name, content string) bool {
	worktrees := filepath.Dir(folder)
	return filepath.Base(worktrees) == "worktrees" && c.found[filepath.Dir(worktrees)] &&
		(name == "gitdir" || name == "commondir" && (content == "../..\n" || content == ""))
}

func (c *Checker) checkHooks(path string) {
	c.watch(path)
	folder, entries := c.list(path)
	if folder == nil {
		return
	}
	defer folder.Close()
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasSuffix(name, ".sample") || quarantine.IsName(name) || !c.hasRoom() {
			continue
		}
		// A new submodule gets the hooks of the user's template, as the repository once did.
		kind, content := c.read(folder, name)
		place := name
		if kind != regular {
			place = filepath.Join(path, name)
		}
		// git copies a template by writing to an empty file, which runs nothing.
		if kind != absent && !c.trusts(place, string(kind), content) && (kind != regular || content != "") {
			c.setAside(folder, name)
		}
	}
}

func (c *Checker) setAside(folder *os.Root, name string) {
	c.result.Notices, c.result.Corrected = append(c.result.Notices, quarantine.SetAside(folder, name)), true
}

type fileKind string

const (
	absent  fileKind = "absent"
	regular fileKind = "file"
	link    fileKind = "link"
	other   fileKind = "other" // or too large, or unreadable
)

// read returns a file's content or a link's target. For anything else it returns what tells it from a new one.
func (c *Checker) read(folder *os.Root, name string) (fileKind, string) {
	info, err := folder.Lstat(name)
	if err != nil {
		return absent, ""
	}
	if c.survey != nil && fsutil.HasOtherNames(info) {
		c.survey.HardLinked = append(c.survey.HardLinked, filepath.Join(folder.Name(), name))
	}
	if target, err := folder.Readlink(name); err == nil {
		return link, target
	}
	if info.Mode().IsRegular() {
		// It may have become a pipe since.
		if file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); fsutil.IsAbsent(err) {
			return absent, ""
		} else if err == nil {
			defer file.Close()
			if content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1)); err == nil && len(content) <= maxFileSize {
				return regular, string(content)
			}
		}
	}
	return other, fsutil.Stamp(info)
}
