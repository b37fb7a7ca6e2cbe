package config

import (
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// passesThrough reports whether the way to name, with every link on it, leads
// through a suspect folder. isSuspect gets paths with no link in them.
func passesThrough(name string, isSuspect func(folder string) bool) bool {
	return anyStep(name, func(folder string, _ bool) bool { return isSuspect(folder) })
}

// anyStep offers each step on the way to name: the folder in which it is taken, and whether it follows a link.
func anyStep(name string, isSuspect func(folder string, isLink bool) bool) bool {
	links := 0
	var visit func(string) bool
	visit = func(name string) bool {
		for parent := filepath.Dir(name); parent != name; name, parent = parent, filepath.Dir(parent) {
			holder := fsutil.Resolve(parent)
			target, err := os.Readlink(name)
			if isSuspect(holder, err == nil) {
				return true
			}
			if err == nil {
				if !filepath.IsAbs(target) {
					target = holder + string(filepath.Separator) + target
				}
				if links++; links > fsutil.MaxLinks || visit(filepath.Clean(target)) {
					return true
				}
			}
		}
		return false
	}
	return visit(name)
}

// namesProject reports whether a key of "projects" is a spelling of the project.
// A link inside the project does not count, since a sandbox may have made it.
func namesProject(key, project string) bool {
	if project == "" || key == project {
		return key == project
	}
	keyInfo, keyErr := os.Stat(key)
	if keyErr != nil {
		return false
	}
	projectInfo, err := os.Stat(project)
	if err != nil || !os.SameFile(keyInfo, projectInfo) {
		return false
	}
	root := fsutil.Resolve(project)
	return !passesThrough(key, func(folder string) bool { return fsutil.Within(folder, root) })
}
