package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

func TestCompletionOffersWhatTheSettingsAccept(t *testing.T) {
	const unknown = "zzzzzzzzzzzz"
	home := t.TempDir()
	for name, flags := range map[string]config.Flags{
		"sandbox": {Sandbox: unknown}, "network": {Network: unknown}, "ask": {Ask: unknown}, "backend": {Backend: unknown},
	} {
		_, err := config.Load(config.Request{Dirs: dirs.Dirs{Home: home, Config: home}, AdminFile: filepath.Join(home, "absent"), Flags: flags})
		_, listed, _ := strings.Cut(fmt.Sprint(err), "choose from ")
		accepted, offered := slices.Sorted(strings.SplitSeq(listed, ", ")), slices.Sorted(strings.FieldsSeq(flagChoices[name]))
		if !slices.Equal(offered, accepted) {
			t.Errorf("--%s completes to %q, but the settings say: %v", name, offered, err)
		}
	}
}
