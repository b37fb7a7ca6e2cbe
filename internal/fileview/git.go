package fileview

import (
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/autorun"
	"github.com/egressbox/egressbox/internal/fileview/gitguard"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

// maxBwrapSubmodules bounds those that get masks under bwrap, whose time grows with the square of the mounts.
const maxBwrapSubmodules = 50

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
		b.gitWritable = p.CommonDir != ""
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
		return b.protectRepository(false)
	default:
		b.GitReadOnly = !b.readOnlyMode() && !b.replaced
		b.protect(dotGit, "protected")
		if encloses {
			// A limit on all of it would cover the project.
			for _, name := range append([]string{"HEAD", "objects", "refs", "packed-refs", "worktrees"}, gitguard.ControlFiles...) {
				b.protect(filepath.Join(p.CommonDir, name), "protected")
			}
		} else if dotGit != p.CommonDir {
			b.protect(p.CommonDir, "protected")
		}
		if b.GitReadOnly {
			return b.protectRepository(true)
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

// protectRepository makes git's control files and each submodule's .git read-only, and leaves the rest to the guard.
// That is needed with no submodule too, since the host may add the first during the run.
func (b *builder) protectRepository(readOnly bool) error {
	p := b.in.Project
	var earlier []cleanup
	if !readOnly {
		// Before the survey, since such a run may end, and take out what it planted, just after.
		earlier = otherCleanups(b.dirs)
	}
	survey, err := gitguard.Take(p, readOnly)
	if err != nil {
		return err
	}
	for _, other := range earlier {
		survey.Narrow(other.Git)
	}
	room := gitguard.MaxSubmodules
	if b.in.Settings.Isolation.Backend == sandbox.Bwrap {
		room = maxBwrapSubmodules
	}
	b.maskRepository(&survey, room)
	b.ManySubmodules = room > maxBwrapSubmodules && max(len(survey.DotGits), len(survey.Folders)) > maxBwrapSubmodules
	b.dotGits, b.cleanup.Git = survey.DotGits, &survey.Baseline
	b.cleanup.Links = append(b.cleanup.Links, survey.Links...)
	return nil
}

// maskRepository gives masks to the project's own git folders, and to so many others and so many .git files.
func (b *builder) maskRepository(survey *gitguard.Survey, room int) {
	p, isOver := b.in.Project, false
	hold := func(path, name string) {
		b.protect(path, name)
		// The mask is on a link's target. The guard holds the link.
		hasOtherName := slices.ContainsFunc(survey.HardLinked, func(file string) bool { return fsutil.Within(file, path) })
		if seen := b.files.Lstat(path); seen.Err == nil && seen.Target == "" && !hasOtherName {
			survey.Held = append(survey.Held, path)
		}
	}
	masked := map[string]bool{p.CommonDir: true, p.GitDir: true}
	for _, folder := range survey.Folders {
		if isOver = isOver || len(masked) >= room+2; !isOver && !survey.ReadOnly {
			masked[folder] = true
			if filepath.Dir(folder) == filepath.Join(p.CommonDir, "worktrees") && folder != p.GitDir {
				hold(folder, "another worktree")
			}
		}
	}
	for _, path := range survey.Controls {
		if masked[filepath.Dir(path)] {
			hold(path, "git control file")
		}
	}
	for _, dotGit := range survey.DotGits {
		switch seen := b.files.Lstat(dotGit); {
		case seen.Err != nil && b.runDir == nil: // no mount can hold it
		case seen.Err == nil && seen.Info.IsDir() && !survey.ReadOnly: // it has control files of its own
		case room == 0:
			isOver = true
		default:
			room--
			hold(dotGit, "a submodule's or worktree's .git")
		}
	}
	if isOver {
		b.notice("%s has too many submodules for a mount on each, so a change to the others is set aside instead of refused; --backend builtin holds %d", p.Root, gitguard.MaxSubmodules)
	}
}

// watchAutorun is for a project that the command can write.
func (b *builder) watchAutorun() {
	p := b.in.Project
	if p.Root == "" || b.replaced || b.readOnlyMode() && !slices.ContainsFunc(b.asked, func(rule access.Rule) bool { return rule.Level == access.Write }) {
		return
	}
	extra := slices.Concat(p.NamedByConfig(), p.LinkedControls())
	for _, dotGit := range b.dotGits {
		if inner, err := project.Find(filepath.Dir(dotGit), b.dirs.Home); err == nil && inner.Root == filepath.Dir(dotGit) {
			extra = append(append(extra, inner.NamedByConfig()...), inner.LinkedControls()...)
		}
	}
	extra = slices.DeleteFunc(extra, func(path string) bool { return !b.writable(b.files.Resolve(path).Path) })
	if b.gitWritable {
		// `git rebase --continue` runs its exec lines, and old git looks for remotes here.
		extra = append(extra, filepath.Join(p.GitDir, "rebase-merge", "git-rebase-todo"), filepath.Join(p.CommonDir, "remotes"), filepath.Join(p.CommonDir, "branches"))
	}
	for i, path := range extra {
		extra[i] = filepath.Clean(path)
	}
	b.autorun = func() *autorun.Snapshot { return autorun.Take(p.Root, p.Dir, extra) }
}
