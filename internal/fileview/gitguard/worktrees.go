package gitguard

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/quarantine"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// An index is what was last read of one, which can be large.
type index struct {
	stamp    string
	gitlinks []string
}

// checkWorkTrees judges each .git in the project that the repository leads git to.
// Even `git status` enters a submodule, and obeys the config that it finds there.
func (c *Checker) checkWorkTrees() {
	root, visited := c.baseline.Root, map[string]bool{}
	if root == "" {
		return
	}
	visited[root] = true
	c.checkSubmodules(root, c.baseline.GitDir, visited)
	for _, tree := range (project.Project{CommonDir: c.baseline.CommonDir}).WorkTrees() {
		if fsutil.Within(tree, root) {
			c.checkWorkTree(tree, visited)
		}
	}
	for _, tree := range c.baseline.WorkTrees {
		if links := hosttrust.Resolve(tree).Links; len(links) > 0 {
			c.setAsideLink(links[0].Path)
		}
		c.checkWorkTree(tree, visited)
	}
}

// setAsideLink is for one that leads the user from a worktree's path to some other repository.
func (c *Checker) setAsideLink(path string) {
	folder, err := quarantine.Open(filepath.Dir(path), true)
	if err != nil {
		c.notice("a link has taken the place of a worktree: %v; check %s before you run git", err, path)
		return
	}
	defer folder.Close()
	c.setAside(folder, filepath.Base(path))
}

// NewWorkTrees returns the git folders of the worktrees that the project did not have at launch.
func (c *Checker) NewWorkTrees() (folders []string) {
	for folder := range c.found {
		if !c.known[folder] && len(folders) < MaxSubmodules && filepath.Dir(folder) == filepath.Join(c.baseline.CommonDir, "worktrees") &&
			fsutil.Within(project.WorkTreeOf(folder), c.baseline.Root) {
			folders = append(folders, folder)
		}
	}
	return folders
}

func (c *Checker) checkSubmodules(tree, gitDir string, visited map[string]bool) {
	last := c.indexes[gitDir]
	if info, err := os.Stat(filepath.Join(gitDir, "index")); err != nil {
		return
	} else if stamp := fsutil.Stamp(info); stamp != last.stamp {
		last.stamp = stamp
		if last.gitlinks, err = project.Gitlinks(gitDir); err != nil {
			c.notice("cannot find the submodules: %v; check it before you run git", err)
		} else {
			c.indexes[gitDir] = last
		}
	}
	for _, gitlink := range last.gitlinks {
		c.checkWorkTree(filepath.Join(tree, gitlink), visited)
	}
}

func (c *Checker) checkWorkTree(tree string, visited map[string]bool) {
	if visited[tree] || !c.hasRoom() {
		return
	}
	visited[tree] = true
	dotGit := filepath.Join(tree, ".git")
	way := hosttrust.Resolve(tree)
	if len(way.Links) > 0 {
		return // git enters no submodule through a link
	}
	if c.survey != nil {
		c.survey.DotGits = append(c.survey.DotGits, dotGit)
	}
	if !c.held[dotGit] {
		c.watch(filepath.Dir(tree), filepath.Base(tree))
		c.watch(tree, ".git")
	}
	info, err := os.Lstat(dotGit)
	if fsutil.IsAbsent(err) {
		return
	}
	if err == nil && info.IsDir() {
		c.search(dotGit)
		c.checkSubmodules(tree, dotGit, visited)
		return
	}
	folder, err := quarantine.Open(tree, c.survey == nil && way.Exists() && way.Info.Mode()&0o500 != 0o500)
	if err != nil {
		c.notice("cannot check where a submodule leads: %v; check %s before you run git", err, dotGit)
		return
	}
	defer folder.Close()
	kind, content := c.read(folder, ".git")
	target, isPlain := pointerTarget(tree, content)
	switch {
	case kind == absent, kind == regular && content == "": // git is writing it
	case c.held[dotGit], c.trusts(dotGit, string(kind), content), kind == regular && isPlain && c.isOwnGitFolder(target):
		c.checkSubmodules(tree, target, visited)
	default:
		c.setAside(folder, ".git")
	}
}

// pointerTarget reads a .git file. A plain one leads to its target by no name that could later become a link.
func pointerTarget(tree, content string) (target string, isPlain bool) {
	target, isPlain = strings.CutPrefix(strings.TrimRight(content, "\r\n"), "gitdir: ")
	isPlain = isPlain && filepath.Clean(target) == target
	if !filepath.IsAbs(target) {
		target = filepath.Join(tree, target)
	}
	return target, isPlain
}

// isOwnGitFolder reports whether a folder is the repository's own store for a submodule or a worktree.
func (c *Checker) isOwnGitFolder(folder string) bool {
	below, ok := strings.CutPrefix(folder, c.baseline.CommonDir+string(filepath.Separator))
	if !ok || len(hosttrust.Resolve(folder).Links) > 0 {
		return false
	}
	// In each git folder on the way, only these two are ever searched.
	path := c.baseline.CommonDir
	for name := range strings.SplitSeq(below, string(filepath.Separator)) {
		if _, err := os.Lstat(filepath.Join(path, "HEAD")); (err == nil || c.known[path]) && name != "modules" && name != "worktrees" {
			return false
		}
		path = filepath.Join(path, name)
	}
	return true
}
