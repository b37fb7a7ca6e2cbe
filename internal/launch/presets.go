package launch

import (
	"fmt"
	"path/filepath"
	"slices"
)

// hintAtPackageTool tells of guards such as ignore-scripts that the main command is about to miss.
func (s *Sandbox) hintAtPackageTool() {
	command := s.ShownCommand()
	preset, files := s.Settings.MissingPreset(command)
	if files = slices.DeleteFunc(files, s.CanSee); len(files) > 0 {
		s.hint(fmt.Sprintf("%s runs without your settings in %s; add --preset %s", filepath.Base(command[0]), files[0], preset))
	}
}
