// Package quarantine takes a file out of force, in a folder that a sandbox can write.
// It renames and never deletes, since the user may have made the file.
package quarantine

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/hosttrust"
)

const mark = ".egressbox-set-aside-"

// Name returns a new name for what is set aside. It is short enough for any file system.
func Name(name string) string {
	return name[:min(len(name), 100)] + mark + strings.ToLower(rand.Text()[:8])
}

// IsName reports whether a name could be from [Name].
func IsName(name string) bool { return strings.Contains(name, mark) }

// Open opens a folder that is reached through no link. With unlock, it undoes a chmod meant to keep us out.
func Open(folder string, unlock bool) (*os.Root, error) {
	p := hosttrust.Resolve(folder)
	if !p.IsFolder() || len(p.Links) > 0 {
		return nil, fmt.Errorf("%s is no longer a plain folder", folder)
	}
	if unlock && p.Info.Mode()&0o700 != 0o700 {
		if err := os.Chmod(folder, p.Info.Mode()|0o700); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(opened, p.Info) {
		root.Close()
		return nil, fmt.Errorf("%s changed while it was checked", folder)
	}
	return root, nil
}

// SetAside renames a file, and returns the notice for the user.
func SetAside(folder *os.Root, name string) string {
	path, aside := filepath.Join(folder.Name(), name), Name(name)
	if info, err := folder.Stat("."); err == nil && info.Mode()&0o700 != 0o700 {
		_ = folder.Chmod(".", info.Mode()|0o700) // the rename says if it was needed
	}
	if err := folder.Rename(name, aside); err != nil {
		return fmt.Sprintf("%s was made during the run and could not be set aside (%v); remove it before you run git or egressbox here", path, err)
	}
	return fmt.Sprintf("%s was made during the run and could take control outside the sandbox, so it is now named %s; rename it back after the run if you trust it", path, aside)
}
