//go:build linux

package fileview

import (
	"testing"

	"github.com/egressbox/egressbox/internal/fileview/access"
)

func TestQuestionsOnMacOSHoldInAnySpellingAndForNewFiles(t *testing.T) {
	h := newMac(t, "code/app/bin/git", "code/other/git")
	h.fs.DenyRead = h.paths("code/app/**/.env")
	h.in.sameFile = func(a, b string) bool { return true }
	v := h.prepareMac()
	for name, want := range map[string]bool{"CODE/App/bin/git": true, "CODE/other/git": false} {
		if path := h.path(name); v.CanReplace(path) != want {
			t.Errorf("%s: want %t from CanReplace", name, want)
		}
	}
	if got := v.Explain(h.path("CODE/app/new/.env")); got.Level != access.None || got.Note != "" {
		t.Errorf("got %+v, want no access and no note", got)
	}
}
