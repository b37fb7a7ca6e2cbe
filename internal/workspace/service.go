package workspace

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/config"
)

// LoadWithoutProject is [Load] for a service. It ignores the folder that it happens to be started in.
func LoadWithoutProject(flags config.Flags) (*Scope, error) {
	// A service has no home folder. The one folder that it does have stands in.
	if _, err := os.UserHomeDir(); err != nil {
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			return nil, fmt.Errorf("there is no state folder: %w; set XDG_STATE_HOME to a writable folder's absolute path", err)
		}
		if err := os.Setenv("HOME", state); err != nil {
			return nil, err
		}
	}
	place, err := Locate("", flags)
	if err != nil {
		return nil, err
	}
	place.Request.Project = ""
	return place.Load()
}
