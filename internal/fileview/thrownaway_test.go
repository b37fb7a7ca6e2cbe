//go:build linux

package fileview

import (
	"os"
	"slices"
	"testing"

	"github.com/egressbox/egressbox/internal/envlist"
)

func TestMacNamesWhatItsHomeHeld(t *testing.T) {
	h := newMac(t, "data/f", "list")
	h.fs.AllowWrite = h.paths("data", "list")
	h.in.Generated = map[string][]byte{"/run/egressbox/ca.pem": []byte("bundle")}
	v := h.prepareMac()
	home := envlist.Get(v.Plan.Env, "HOME")
	h.make(home+"/.zsh_history", home+"/Library/Caches/f", home+"/data/kept", envlist.Get(v.Plan.Env, "TMPDIR")+"/f")
	h.mentions(v.ThrownAway(nil), "")

	h.must(os.Remove(home + "/list"))
	h.make(home+"/go/bin/tool", home+"/list")
	h.mentions(v.ThrownAway(nil), ": ~/go/bin/tool, ~/list; to keep that next time, add --write ~/go/bin")
}

func TestAFolderThatWasNotHandedOverIsNamed(t *testing.T) {
	h := newHost(t)
	v := h.build()
	if folders := v.ScratchFolders(); !slices.Equal(slices.Sorted(slices.Values(folders)), slices.Sorted(slices.Values([]string{"/run", h.home}))) {
		t.Errorf("the scratch folders are %q", folders)
	}
	h.mentions(v.ThrownAway(nil), "left in "+h.home+" was thrown away, and cannot be named")
}
