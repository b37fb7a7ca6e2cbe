// Package dirs says where egressbox keeps its own files.
package dirs

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dirs holds absolute paths, which need not exist yet.
type Dirs struct {
	Home   string
	Config string // settings
	State  string // the audit log, the API token, the control socket and overlays
	Cache  string // the sandboxes' persistent caches
}

// Find follows the XDG variables on every system. As their specification says,
// a relative value is ignored.
func Find() (Dirs, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Dirs{}, fmt.Errorf("cannot find the settings: %w; set it to your home folder", err)
	}
	if !filepath.IsAbs(home) {
		return Dirs{}, fmt.Errorf("the home folder %q is not an absolute path; correct HOME", home)
	}
	under := func(variable, fallback string) string {
		base := os.Getenv(variable)
		if !filepath.IsAbs(base) {
			base = filepath.Join(home, fallback)
		}
		return filepath.Join(base, "egressbox")
	}
	return Dirs{
		Home:   filepath.Clean(home),
		Config: under("XDG_CONFIG_HOME", ".config"),
		State:  under("XDG_STATE_HOME", ".local/state"),
		Cache:  under("XDG_CACHE_HOME", ".cache"),
	}, nil
}

// SettingsFile returns the path of the user's settings.
func (d Dirs) SettingsFile() string { return filepath.Join(d.Config, "sandbox.json") }
