package launch

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzSymptoms(f *testing.F) {
	f.Add("touch: cannot touch '/etc/x': Read-only file system\n", "cd sub && git -C x config a b; mv a > ~/b")
	f.Fuzz(func(t *testing.T, output, script string) {
		var found symptoms
		dir := os.TempDir()
		found.readOutput(output, dir)
		found.readCommand([]string{"sh", "-c", script}, dir, dir)
		if len(found.paths) > maxSymptoms {
			t.Errorf("%d paths would be looked at", len(found.paths))
		}
		for _, each := range found.paths {
			if !filepath.IsAbs(each.path) {
				t.Errorf("%q would be read from egressbox's own folder", each.path)
			}
		}
	})
}
