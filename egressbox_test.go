package egressbox

import (
	"strings"
	"testing"
)

func TestSandboxesInOneProcessAreLimited(t *testing.T) {
	for held, want := range map[int32]string{maxSandboxes: "which is the most", maxSandboxes - 1: "working folder"} {
		live.Store(held)
		t.Setenv("HOME", t.TempDir())
		t.Setenv("XDG_STATE_HOME", t.TempDir())
		_, err := Start(t.Context(), Config{Dir: "absent"})
		if err == nil || !strings.Contains(err.Error(), want) || live.Swap(0) != held {
			t.Errorf("with %d held, got %v", held, err)
		}
	}
}
