package config

import "github.com/egressbox/egressbox/internal/fsutil"

// keptShape is a folder below home.
func keptShape() shape[[]Path] {
	return refined(grantShape(), func(n node, paths []Path) ([]Path, error) {
		if len(paths) == 0 || paths[0].Path == n.doc.home || !fsutil.Within(paths[0].Path, n.doc.home) ||
			n.doc.project != "" && fsutil.Within(paths[0].Path, n.doc.project) {
			return nil, n.errorf(`only a folder below home and outside the project can be kept, such as "~/.aider"; to write the host's own, use filesystem.allowWrite`)
		}
		return paths, nil
	})
}
