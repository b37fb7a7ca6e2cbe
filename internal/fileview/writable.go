package fileview

import (
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
)

// writablePaths returns what this run must record. A repository's config has a
// record of its own, since it is usually read-only in a writable project.
func (v *View) writablePaths() (paths []string) {
	for _, rule := range v.Rules.All() {
		if rule.Effect != access.Grant || rule.Level != access.Write || rule.Name == deviceRule {
			continue
		}
		paths = append(paths, rule.Path)
		config := filepath.Join(rule.Path, ".git", "config")
		if rule.Path == v.gitDir {
			config = filepath.Join(v.gitDir, "config")
		}
		if v.Rules.At(config).Level == access.Write || rule.Path == v.root && v.gitDir == "" && !v.replaced {
			paths = append(paths, config)
		}
	}
	return paths
}

// GitConfigWasWritable reports whether an earlier sandbox could have chosen the project's remotes.
func (v *View) GitConfigWasWritable() bool {
	if v.gitDir == "" {
		return false
	}
	gitDir := v.gitDir
	// A submodule's folder is as safe as the .git that it lies in.
	top, _, isDotGit := strings.Cut(gitDir+"/", "/.git/")
	if isDotGit {
		gitDir = filepath.Join(top, ".git")
	}
	return v.Trust.Lists(filepath.Join(v.gitDir, "config")) || v.Trust.Lists(filepath.Join(gitDir, "config")) ||
		v.Trust.Covers(filepath.Dir(filepath.Clean(top)))
}
