//go:build linux

package fileview

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/egressbox/egressbox/internal/fsutil"
)

func TestRemoveKeptTakesLockedFoldersAndNoOtherProjects(t *testing.T) {
	h := newHost(t, "code/other/")
	prepared := func(dir string) *View {
		h.dir = dir
		v := h.build()
		h.must(v.Prepare())
		h.must(v.Discard())
		return v
	}
	own, other := prepared("code/app"), prepared("code/other")
	locked := filepath.Join(own.storedCaches()[0], "locked")
	h.make(locked + "/file")
	h.must(os.Chmod(locked, 0))

	h.must(own.RemoveKept())
	if left, _ := filepath.Glob(fsutil.EscapeGlob(own.cacheStore) + "*"); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
	if len(other.storedCaches()) == 0 {
		t.Error("another project's caches went too")
	}
}
