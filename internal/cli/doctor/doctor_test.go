package doctor

import (
	"strings"
	"testing"
)

func TestTheAdviceOnCaptureFitsTheKernel(t *testing.T) {
	for release, want := range map[string]string{
		"5.15.167.4-microsoft-standard-WSL2": "wsl --update",
		"4.19.128-microsoft-standard":        "wsl --update",
		"6.6.87.2-microsoft-standard-WSL2":   "modprobe",
		"5.15.0-130-generic":                 "modprobe",
		"":                                   "modprobe",
	} {
		if got := captureFix(release); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q in it", release, got, want)
		}
	}
}
