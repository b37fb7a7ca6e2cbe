package fileview

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// controlFiles make the host's git run a program, or look elsewhere for one.
var controlFiles = [...]string{"config", "config.worktree", "hooks", "commondir", "gitdir"}

// maxGitFolders bounds the worktrees and submodules of one repository.
const maxGitFolders = 1000

func (b *builder) addGit() error {
	p, settings := b.in.Project, b.in.Settings.Filesystem
	dotGit := filepath.Join(p.Root, ".git")
	// Naming the git folder opens all of it, hooks and config too.
	opened := p.Root != "" && slices.ContainsFunc(b.asked, func(rule access.Rule) bool {
		return rule.Level == access.Write && (rule.Path == dotGit || rule.Path == p.CommonDir)
	})
	commits := settings.AllowGitWrite
	if commits && !opened && (b.readOnlyMode() || b.replaced) {
		b.notice("git stays read-only: --git-write has no effect in read-only mode or with --overlay")
		commits = false
	}
	b.addUsersGitConfig(commits || opened, commits && !opened)
	if p.Root == "" {
		return nil
	}
	grant := access.Rule{Path: p.CommonDir, Effect: access.Grant, Level: access.Read, Name: "git folder", Source: builtIn}
	if opened && !b.replaced || commits {
		grant.Level, grant.Name = access.Write, "git folder with allowGitWrite"
	}
	if p.CommonDir != "" {
		b.Rules.Add(grant)
		b.keepGitLinks(dotGit)
	}
	encloses := fsutil.Within(p.Root, p.CommonDir)
	if encloses && !opened {
		b.hideOtherWorkTrees()
	}
	switch {
	case opened:
	case p.CommonDir == "":
		b.protect(dotGit, "protected")
	case commits:
		if dotGit != p.CommonDir {
			b.protect(dotGit, "protected")
		}
		return b.protectControlFiles()
	default:
		b.GitReadOnly = !b.readOnlyMode() && !b.replaced
		b.protect(dotGit, "protected")
		if encloses {
			// A limit on all of it would cover the project.
			for _, name := range append(controlFiles[:], "HEAD", "objects", "refs", "packed-refs", "worktrees") {
				b.protect(filepath.Join(p.CommonDir, name), "protected")
			}
		} else if dotGit != p.CommonDir {
			b.protect(p.CommonDir, "protected")
		}
	}
	return nil
}

// hideOtherWorkTrees is for a bare repository that keeps them inside itself.
func (b *builder) hideOtherWorkTrees() {
	p := b.in.Project
	granted := slices.ContainsFunc(b.asked, func(rule access.Rule) bool { return fsutil.Within(p.CommonDir, rule.Path) })
	for _, tree := range p.WorkTrees() {
		if !granted && fsutil.Within(tree, p.CommonDir) && !fsutil.Within(tree, p.Root) && !fsutil.Within(p.Root, tree) {
			b.Rules.Add(access.Rule{Path: tree, Effect: access.Private, Name: "another worktree", Source: builtIn})
		}
	}
}

// keepGitLinks lets git follow a .git file that spells its folder through a link.
func (b *builder) keepGitLinks(dotGit string) {
	if spelled := b.in.Project.GitDirAsWritten; spelled != "" && b.in.Project.GitDir != dotGit {
		if p := b.files.Resolve(spelled); b.trust.PlantedLink(p) == "" {
			b.keepLinks(p)
		}
	}
}

func (b *builder) addUsersGitConfig(commits, configIsFixed bool) {
	allowed := b.in.Settings.Filesystem.AllowGitConfig
	if !commits && !allowed {
		return
	}
	user := b.in.Project.User(b.dirs.Home, b.getenv, func(path string) bool {
		p := b.files.Resolve(path)
		return b.trust.PlantedLink(p) == "" && !b.trust.Covers(p.Path)
	})
	if allowed {
		for _, path := range append(user.Files, user.Lists...) {
			if p := b.files.Resolve(path); p.IsFile() && !b.grantImplicit("allowGitConfig", p) {
				b.notice("allowGitConfig does not show %s: a sandbox could have made a link on the way; if you mean %s, grant it with --read", path, p.Path)
			}
		}
	}
	// Without it, `git add -A` would commit what the user keeps out of every repository.
	if p := b.files.Resolve(user.Ignore); !p.IsFile() || !b.grantImplicit("git's ignore file", p) {
		user.Ignore = ""
	}
	own := filepath.Join(b.home, ".gitconfig")
	if _, linked := b.links[own]; commits && !linked && !b.visible(own) && user.Name+user.Email+user.Ignore != "" {
		b.made[own] = user.Config()
		if configIsFixed {
			// Else `git switch` to a remote's branch fails, as it cannot record the upstream.
			b.made[own] = append(b.made[own], "[branch]\n\tautoSetupMerge = false\n"...)
		}
	}
}

// protectControlFiles makes those that exist read-only, and leaves the rest to the guard.
func (b *builder) protectControlFiles() error {
	p := b.in.Project
	known := &gitSnapshot{CommonDir: p.CommonDir}
	folders := []string{p.CommonDir}
	for i := 0; i < len(folders); i++ {
		if len(folders) > maxGitFolders {
			return fmt.Errorf("%s has more than %d worktrees and submodules, too many to protect; run without --git-write", p.CommonDir, maxGitFolders)
		}
		folder := folders[i]
		children := []string{"modules", "worktrees"}
		if b.files.Lstat(filepath.Join(folder, "HEAD")).Err != nil {
			// Not a git folder, but one that holds some.
			children = nil
			entries, err := os.ReadDir(folder)
			if err != nil {
				return fmt.Errorf("cannot protect git's hooks and config: %w", err)
			}
			for _, entry := range entries {
				children = append(children, entry.Name())
			}
		} else {
			known.Folders = append(known.Folders, folder)
			if filepath.Dir(folder) == filepath.Join(p.CommonDir, "worktrees") && folder != p.GitDir {
				b.protect(folder, "another worktree")
			}
			b.protectGitFolder(folder, known)
		}
		for _, name := range children {
			path := filepath.Join(folder, name)
			if seen := b.files.Lstat(path); seen.Target != "" {
				known.Existing = append(known.Existing, path)
				b.cleanup.Links = append(b.cleanup.Links, hosttrust.Link{Path: path, Target: seen.Target})
			} else if seen.Err == nil && seen.Info.IsDir() {
				folders = append(folders, path)
			}
		}
	}
	b.cleanup.Git = known
	return nil
}

func (b *builder) protectGitFolder(folder string, known *gitSnapshot) {
	for _, name := range controlFiles {
		path := filepath.Join(folder, name)
		if seen := b.files.Lstat(path); !fsutil.IsAbsent(seen.Err) {
			known.Existing = append(known.Existing, path)
			b.protect(path, "git control file")
		}
	}
}
