//go:build unix

package dirs

import (
	"strings"
	"testing"
)

func TestFindFollowsAbsoluteXDGVariables(t *testing.T) {
	t.Setenv("HOME", "/home/a b/")
	t.Setenv("XDG_CONFIG_HOME", "/settings")
	t.Setenv("XDG_STATE_HOME", "relative")
	t.Setenv("XDG_CACHE_HOME", "")
	got, err := Find()
	want := Dirs{Home: "/home/a b", Config: "/settings/egressbox", State: "/home/a b/.local/state/egressbox", Cache: "/home/a b/.cache/egressbox"}
	if err != nil || got != want || got.SettingsFile() != "/settings/egressbox/sandbox.json" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFindNeedsAnAbsoluteHome(t *testing.T) {
	for _, home := range []string{"", "relative"} {
		t.Setenv("HOME", home)
		if _, err := Find(); err == nil || !strings.Contains(err.Error(), "HOME") {
			t.Errorf("HOME=%q: got %v", home, err)
		}
	}
}
