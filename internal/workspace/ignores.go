package workspace

import (
	"os"

	"github.com/egressbox/egressbox/internal/workspace/project"
)

// Ignores returns what git ignores in the project at root, or nil if that is no longer a project.
func (p Place) Ignores(root string) *project.Ignores {
	found, err := project.Find(root, p.Dirs.Home)
	if err != nil || found.Root != root {
		return nil
	}
	return found.Ignores(found.IgnoreFile(p.Dirs.Home, os.Getenv, p.Request.Trust.CouldWrite))
}
