// Package project finds the project around a working folder. It reads git's
// files and never runs git, and it takes each of them for hostile: a sandbox
// may have written it.
package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A Project is the enclosing git work tree, else the working folder. Its paths
// are absolute and, but for the two spellings, pass through no link.
type Project struct {
	// Root is empty where there is no project: in home or a folder above it.
	Root string
	// Dir is the working folder, and AsTyped the way that the user reached it.
	Dir, AsTyped string
	// GitDir holds this work tree's HEAD and index, and CommonDir its objects,
	// hooks and config. They differ in a linked worktree. Both are empty unless
	// Root is a work tree that its git folder acknowledges.
	GitDir, CommonDir string
	// GitDirAsWritten is how a .git file spells GitDir, made absolute.
	GitDirAsWritten string
	// Notices say why a .git was not believed.
	Notices []string
}

// Find returns the project of a working folder, which may be relative or empty.
func Find(dir, home string) (Project, error) {
	var p Project
	var err error
	if p.AsTyped, err = filepath.Abs(dir); err != nil {
		return Project{}, fmt.Errorf("cannot find the working folder: %w", err)
	}
	if p.Dir, err = filepath.EvalSymlinks(p.AsTyped); err != nil {
		return Project{}, fmt.Errorf("cannot use the working folder: %w", err)
	}
	start, err := os.Stat(p.Dir)
	if err != nil {
		return Project{}, fmt.Errorf("cannot use the working folder: %w", err)
	}
	if !start.IsDir() {
		return Project{}, fmt.Errorf("the working folder %s is not a folder", p.AsTyped)
	}
	if real, err := filepath.EvalSymlinks(home); err == nil {
		home = real
	}
	if !canBeRoot(p.Dir, home) {
		return p, nil
	}
	p.Root = p.Dir
	for folder := p.Dir; canBeRoot(folder, home); folder = filepath.Dir(folder) {
		dotGit, err := os.Lstat(filepath.Join(folder, ".git"))
		if err != nil {
			continue
		}
		if folder != p.Dir && !mayEnclose(folder, dotGit, start) {
			break
		}
		gitDir, commonDir, err := gitFolders(folder, dotGit)
		if err == nil && !canBeRoot(commonDir, home) {
			err = errors.New("it leads to the home folder or above")
		} else if err == nil && !namedAsGitFolder(commonDir) {
			err = fmt.Errorf("the name of %s does not end in .git or .bare; rename it, or grant it with --read", commonDir)
		}
		if err == nil {
			p.Root, p.GitDir, p.CommonDir = folder, gitDir, commonDir
			if !dotGit.IsDir() {
				p.GitDirAsWritten, _ = readSpelling(filepath.Join(folder, ".git"), "gitdir: ")
			}
		} else {
			p.Notices = append(p.Notices, fmt.Sprintf("%s is not followed, so git may not work: %v", filepath.Join(folder, ".git"), err))
		}
		// Going on upwards would let a run widen the next by spoiling a .git.
		break
	}
	return p, nil
}

func canBeRoot(folder, home string) bool {
	if filepath.Dir(folder) == folder || fsutil.Within(home, folder) {
		return false
	}
	for _, kernel := range []string{"/proc/", "/sys/", "/dev/"} {
		if strings.HasPrefix(folder+"/", kernel) {
			return strings.HasPrefix(folder, "/dev/shm/")
		}
	}
	return true
}

// mayEnclose refuses a .git that anyone could have put above the working folder, as in /tmp.
func mayEnclose(folder string, dotGit, start fs.FileInfo) bool {
	info, err := os.Lstat(folder)
	if err != nil || info.Mode()&fs.ModeSticky != 0 {
		return false
	}
	return fsutil.Owner(dotGit) == fsutil.Owner(start) || fsutil.Owner(dotGit) == os.Getuid()
}

func gitFolders(root string, dotGit fs.FileInfo) (gitDir, commonDir string, err error) {
	path := filepath.Join(root, ".git")
	if dotGit.IsDir() {
		// A commondir in here is not followed: git puts none in a clone.
		if !isRepository(path) {
			return "", "", errors.New("it is not a git folder")
		}
		return path, path, nil
	}
	if !dotGit.Mode().IsRegular() {
		return "", "", errors.New("it is a link or a special file; grant the git folder with --read")
	}
	if gitDir, err = readPointer(path, "gitdir: "); err != nil {
		return "", "", err
	}
	if commonDir, ok := worktreeOf(gitDir, path); ok {
		return gitDir, commonDir, nil
	}
	if isRepository(gitDir) && configuredWorkTree(gitDir) == root {
		return gitDir, gitDir, nil
	}
	return "", "", fmt.Errorf("%s does not point back to it; run `git worktree repair`, or grant that folder with --read", gitDir)
}

// worktreeOf takes the repository from where gitDir lies. Its commondir file has only to agree.
func worktreeOf(gitDir, dotGit string) (commonDir string, ok bool) {
	worktrees := filepath.Dir(gitDir)
	commonDir = filepath.Dir(worktrees)
	if filepath.Base(worktrees) != "worktrees" || !isRepository(commonDir) {
		return "", false
	}
	back, backErr := readPointer(filepath.Join(gitDir, "gitdir"), "")
	named, namedErr := readPointer(filepath.Join(gitDir, "commondir"), "")
	return commonDir, backErr == nil && namedErr == nil && back == dotGit && named == commonDir
}

// configuredWorkTree returns a submodule's back-link. Sparse checkouts move it to config.worktree.
func configuredWorkTree(gitDir string) string {
	var workTree string
	for _, name := range []string{"config", "config.worktree"} {
		for _, entry := range readConfig(filepath.Join(gitDir, name)) {
			if entry.is("core", "worktree") {
				workTree, _ = filepath.EvalSymlinks(from(gitDir, entry.Value))
			}
		}
	}
	return workTree
}

// namedAsGitFolder keeps a sandbox from dressing up an ordinary folder, with
// the denied files in it, as the repository of a later run.
func namedAsGitFolder(folder string) bool {
	folder = filepath.ToSlash(folder)
	return slices.ContainsFunc([]string{".git", ".bare"}, func(ending string) bool {
		return strings.HasSuffix(folder, ending) || strings.Contains(folder, ending+"/modules/") || strings.Contains(folder, ending+"/worktrees/")
	})
}

func isRepository(folder string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(filepath.Join(folder, name)); err != nil {
			return false
		}
	}
	return true
}

// WorkTrees returns the linked work trees of the repository that exist.
func (p Project) WorkTrees() (roots []string) {
	folder := filepath.Join(p.CommonDir, "worktrees")
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if dotGit, err := readPointer(filepath.Join(folder, entry.Name(), "gitdir"), ""); err == nil {
			roots = append(roots, filepath.Dir(dotGit))
		}
	}
	return roots
}

// WorkTreeOf returns where a linked worktree's git folder says that it is, or "". It may have been removed.
func WorkTreeOf(gitDir string) string {
	dotGit, err := readSpelling(filepath.Join(gitDir, "gitdir"), "")
	if err != nil {
		return ""
	}
	return filepath.Dir(dotGit)
}

// IsCheckedOut reports whether a submodule's git folder has a work tree, which `git submodule deinit` takes away.
func IsCheckedOut(gitDir string) bool { return configuredWorkTree(gitDir) != "" }

// ownSettings returns what the repository's config says, without its includes.
func (p Project) ownSettings() []Setting {
	if p.CommonDir == "" {
		return nil
	}
	return readConfig(filepath.Join(p.CommonDir, "config"))
}

// NamedByConfig returns the hooks folder and the files that the repository's config names, as absolute paths.
func (p Project) NamedByConfig() (paths []string) {
	for _, entry := range p.ownSettings() {
		switch {
		case entry.Value == "":
		case entry.is("core", "hookspath"):
			paths = append(paths, from(p.Root, entry.Value))
		case entry.Key == "path" && (entry.Section == "include" || entry.Section == "includeif"):
			paths = append(paths, from(p.CommonDir, entry.Value))
		}
	}
	return paths
}

// LinkedControls returns the hooks that are links, and the hooks folder and the config if they are.
// No mask on the git folder covers what they lead to.
func (p Project) LinkedControls() (paths []string) {
	if p.CommonDir == "" {
		return nil
	}
	hooks := filepath.Join(p.CommonDir, "hooks")
	for _, path := range []string{hooks, filepath.Join(p.CommonDir, "config")} {
		if _, err := os.Readlink(path); err == nil {
			paths = append(paths, path)
		}
	}
	entries, _ := os.ReadDir(hooks)
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink != 0 {
			paths = append(paths, filepath.Join(hooks, entry.Name()))
		}
	}
	return paths
}

// Remotes returns the fetch and push URLs in the repository's own config, as written there.
func (p Project) Remotes() []string {
	var urls []string
	seen := map[string]bool{"": true}
	for _, entry := range p.ownSettings() {
		if entry.Section == "remote" && (entry.Key == "url" || entry.Key == "pushurl") && !seen[entry.Value] {
			seen[entry.Value] = true
			urls = append(urls, entry.Value)
		}
	}
	return urls
}
