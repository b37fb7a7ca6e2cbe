package launch

import (
	"fmt"
	"slices"
)

// hintAtPackageTools tells of guards such as ignore-scripts that are about to be missed.
func (s *Sandbox) hintAtPackageTools() {
	for _, preset := range s.Settings.MissingPresets(s.ShownCommand()) {
		if files := slices.DeleteFunc(preset.Files, s.CanSee); len(files) > 0 {
			s.hint(fmt.Sprintf("%s runs without your settings in %s; add --preset %s", preset.Program, files[0], preset.Name))
		}
	}
}
