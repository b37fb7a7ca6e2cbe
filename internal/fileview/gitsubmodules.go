package fileview

import (
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// spareConfigWrites returns the settings with which routine git has no need to write a config that is read-only.
func (c *gitCopier) spareConfigWrites() []project.Setting {
	// Else `git switch` to a remote's branch fails, as it cannot record the upstream.
	settings := []project.Setting{{Section: "branch", Key: "autosetupmerge", Value: "false"}}
	own, recurse := c.in.Project, c.last["submodule.recurse"]
	// git would rewrite each submodule's .git in `reset --hard`, and break one that is not yet cloned.
	if recurse.IsTrue() && recurse.Holds && c.files.Lstat(filepath.Join(c.root, ".gitmodules")).Err == nil {
		c.notice("submodule.recurse is off inside, where git cannot rewrite a submodule's .git; after a checkout, run: git submodule update")
		recurse.Bare, recurse.Value = false, "false"
		settings = append(settings, recurse.Setting)
	}
	for _, p := range append([]project.Project{own}, c.git.inner...) {
		config := filepath.Join(p.CommonDir, "config")
		if p.CommonDir == "" || c.writable(config) {
			continue
		}
		switch declared := p.SubmoduleSettings(); {
		case len(declared) == 0 || c.denied(filepath.Join(p.Root, ".gitmodules")) || c.denied(config):
		case recurse.IsTrue():
			c.notice("since %s sets submodule.recurse, the submodule %q cannot be initialised inside; if it is needed, run on the host: git submodule update --init", recurse.File, declared[0].Subsection)
		default:
			// Worktrees that the command adds have the same config, and so the same need.
			settings = append(settings, c.include(declared, "gitdir:"+fsutil.EscapeGlob(p.GitDir)))
			if p.GitDir == own.CommonDir {
				inWorkTrees := settings[len(settings)-1]
				inWorkTrees.Subsection += "/worktrees/*"
				settings = append(settings, inWorkTrees)
			}
		}
		// `git submodule update` writes core.worktree anew if it is there. The .git file does as well.
		if p.CommonDir != own.CommonDir && p.GitDir == p.CommonDir && c.runDir == nil && c.visible(config) {
			if text, ok := p.ConfigWithoutWorkTree(); ok {
				c.made[config] = text
			}
		}
	}
	return settings
}
