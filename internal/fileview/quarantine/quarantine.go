// Package quarantine takes a file out of force, in a folder that a sandbox can write.
// It renames and never deletes, since the user may have made the file.
package quarantine

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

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
	return describe(path, aside)
}

func describe(path, aside string) string {
	return fmt.Sprintf("%s was made during the run and could take control outside the sandbox, so it is now named %s; rename it back after the run if you trust it", path, aside)
}

// Since returns the notices for what was made after a time, and has been set aside in a folder.
func Since(start time.Time, folder string) (notices []string) {
	const maxEntries = 10_000
	root, err := Open(folder, false)
	if err != nil {
		return nil
	}
	defer root.Close()
	listing, err := root.Open(".")
	if err != nil {
		return nil
	}
	defer listing.Close()
	names, _ := listing.Readdirnames(maxEntries) // what was read still counts
	for _, aside := range names {
		name, _, isAside := strings.Cut(aside, mark)
		if !isAside {
			continue
		}
		if info, err := root.Lstat(aside); err != nil || info.ModTime().Before(start) {
			continue
		}
		if _, err := root.Lstat(name); err == nil {
			notices = append(notices, fmt.Sprintf("%s was corrected during the run; what it held is in %s", filepath.Join(folder, name), aside))
		} else {
			notices = append(notices, describe(filepath.Join(folder, name), aside))
		}
	}
	return notices
}
