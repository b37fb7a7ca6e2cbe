package overlay

import (
	"testing"

	"github.com/egressbox/egressbox/sandbox"
)

func canMount(*testing.T) bool { return false }

func obeyModes(*testing.T) {}

func mountOverlay(t *testing.T, _ sandbox.Mount, _ string) func() {
	t.Fatal("there is no overlayfs here")
	return nil
}
