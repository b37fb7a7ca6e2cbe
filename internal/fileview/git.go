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

// gitFindings are what the later steps of a build need from addGit.
type gitFindings struct {
	// inner are the submodules and worktrees that are checked out in the project.
	inner []project.Project
	// obeyed are the user's config files and hooks.
	obeyed []string
	// config is for GIT_CONFIG_GLOBAL, where git would not find the copy by itself.
	config string
}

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
	if p.Root != "" {
		if err := b.addRepository(commits, opened); err != nil {
			return err
		}
	}
	b.addPublicKeyring()
	b.addUsersGitConfig(commits || opened, commits && !opened)
	return nil
}

func (b *builder) addRepository(commits, opened bool) error {
	p := b.in.Project
	dotGit := filepath.Join(p.Root, ".git")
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
	for _, dotGit := range survey.DotGits {
		if inner, err := project.Find(filepath.Dir(dotGit), b.dirs.Home); err == nil && inner.Root == filepath.Dir(dotGit) && inner.GitDir != "" {
			b.git.inner = append(b.git.inner, inner)
		}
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
	masked, unmasked := map[string]bool{p.CommonDir: true, p.GitDir: true}, map[string]bool{}
	isUnmasked := func(path string) bool {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			if unmasked[path] {
				return true
			}
		}
		return false
	}
	for _, folder := range survey.Folders {
		if isOver = isOver || len(masked) >= room+2; isOver || survey.ReadOnly || masked[folder] {
			continue
		}
		switch tree := b.workTreeInProject(folder); {
		case isUnmasked(folder):
			continue
		case tree != "" && (b.trust.Lists(folder) || fsutil.IsAbsent(b.files.Lstat(tree).Err)):
			// An earlier run made it, or it is gone. Masks would keep git from removing it.
			unmasked[folder] = true
			survey.WorkTrees = append(survey.WorkTrees, tree)
			continue
		case tree == "" && filepath.Dir(folder) == filepath.Join(p.CommonDir, "worktrees"):
			hold(folder, "another worktree")
		case fsutil.Within(folder, filepath.Join(p.GitDir, "modules")) && !project.IsCheckedOut(folder):
			unmasked[filepath.Join(folder, "config")] = true // git writes it at the checkout, as it does a new submodule's
		}
		masked[folder] = true
	}
	// By where each .git leads, since a sandbox chose what its own worktree's git folder says.
	for _, inner := range b.git.inner {
		unmasked[filepath.Join(inner.Root, ".git")] = isUnmasked(inner.GitDir)
	}
	for _, path := range survey.Controls {
		if masked[filepath.Dir(path)] && !unmasked[path] {
			hold(path, "git control file")
		}
	}
	for _, dotGit := range survey.DotGits {
		switch seen := b.files.Lstat(dotGit); {
		case unmasked[dotGit]:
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

// workTreeInProject returns a git folder's linked worktree if that lies in the project, and so is the command's to commit in.
func (b *builder) workTreeInProject(gitDir string) string {
	if filepath.Dir(gitDir) != filepath.Join(b.gitDir, "worktrees") {
		return ""
	}
	tree := project.WorkTreeOf(gitDir)
	if !fsutil.Within(tree, b.root) || tree == b.root || !b.writable(tree) || len(b.files.Resolve(tree).Links) > 0 {
		return ""
	}
	return tree
}

// watchAutorun is for a project that the command can write.
func (b *builder) watchAutorun() {
	p := b.in.Project
	if p.Root == "" || b.replaced || b.readOnlyMode() && !slices.ContainsFunc(b.asked, func(rule access.Rule) bool { return rule.Level == access.Write }) {
		return
	}
	extra := slices.Concat(p.NamedByConfig(), p.LinkedControls(), b.git.obeyed)
	for _, inner := range b.git.inner {
		extra = append(append(extra, inner.NamedByConfig()...), inner.LinkedControls()...)
		if b.gitWritable {
			extra = append(extra, filepath.Join(inner.GitDir, "rebase-merge", "git-rebase-todo"))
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
