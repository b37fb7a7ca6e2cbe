package fileview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// showHooks also shows where the links among them lead, since git passes over a hook that it cannot find.
func (c *gitCopier) showHooks(s project.UserSetting, folder string) {
	// A folder such as ~/.config/git or ~/dotfiles holds secrets too, and so only its programs are shown.
	real := c.files.Resolve(folder).Path
	isMixed := c.holdsPrivateFolder(real) || slices.ContainsFunc(slices.Concat(c.user.Tops, c.user.Files), func(config string) bool {
		return fsutil.Within(c.files.Resolve(config).Path, real)
	})
	if !isMixed && !c.show(s, folder) {
		return
	}
	for _, hook := range hooksIn(folder) {
		if !isMixed || isProgram(c.files.Resolve(hook)) {
			c.show(s, hook)
		}
	}
}

func isProgram(p hosttrust.Resolved) bool { return p.IsFile() && p.Info.Mode()&0o111 != 0 }

func hooksIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // then git on the host finds none either
	for _, entry := range entries[:min(len(entries), maxToolEntries)] {
		if !strings.HasSuffix(entry.Name(), ".sample") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// showTemplate leaves out the template's config, which may hold a secret.
func (c *gitCopier) showTemplate(s project.UserSetting, folder string) {
	hooks := filepath.Join(folder, "hooks")
	c.showHooks(s, hooks)
	c.show(s, filepath.Join(folder, "info"))
	if config := filepath.Join(folder, "config"); s.Holds && c.files.Resolve(config).Exists() && !c.isShown(config) {
		c.notice("new repositories go without %s (%s) inside; if it holds no secret, grant it with --read", config, s.Name())
	}
	if c.cleanup.Git != nil && c.mayNameFiles(s.File) {
		for _, hook := range hooksIn(hooks) {
			if c.mayNameFiles(hook) {
				c.cleanup.Git.TrustHook(hook)
			}
		}
	}
}

// noteMissingHooks is for hooks that the repository or the system chooses. What a repository names is never shown.
func (c *gitCopier) noteMissingHooks() {
	p := c.in.Project
	if p.CommonDir == "" {
		return
	}
	folder, chosen := filepath.Join(p.CommonDir, "hooks"), c.last["core.hookspath"]
	if chosen.Value != "" {
		if folder = c.fromHome(chosen.Value); !filepath.IsAbs(folder) {
			folder = filepath.Join(p.Root, folder)
		}
		if c.git.obeyed = append(c.git.obeyed, folder); chosen.Holds && filepath.IsAbs(c.fromHome(chosen.Value)) {
			return // the user's own, which showHooks has seen to
		}
	}
	for _, hook := range hooksIn(folder) {
		target := c.files.Resolve(hook)
		if isProgram(target) && !c.isShown(target.Path) {
			c.notice("git's hook %s does not run inside, since %s is not shown; grant it with --read", hook, target.Path)
			return
		}
	}
}
