package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

const module = "github.com/egressbox/egressbox/"

func dependencies(t *testing.T, goos, pattern string) []string {
	t.Helper()
	list := exec.Command(testneed.Program(t, "go", "golang-go"), "list", "-deps", module+pattern)
	list.Env = append(list.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(output))
}

// The public packages stay usable one at a time.
func TestPublicPackagesImportOnlyWhatTheyMay(t *testing.T) {
	helpers := []string{"internal/relay", "internal/printable", "internal/notice", "internal/hostlookup"}
	for name, may := range map[string][]string{
		"policy": nil, "bridge": nil, "internal/relay": nil,
		"proxy": {"policy"}, "dnsfilter": {"policy"}, "approvals": {"policy"}, "metrics": {"policy"}, "sandbox": {"bridge"},
	} {
		for _, goos := range []string{"linux", "darwin"} {
			for _, path := range dependencies(t, goos, name) {
				ours, isOurs := strings.CutPrefix(path, module)
				if isOurs && ours != name && !strings.HasPrefix(ours, name+"/") && !slices.Contains(slices.Concat(may, helpers), ours) {
					t.Errorf("on %s, %s imports %s", goos, name, ours)
				}
			}
		}
	}
}

func TestTheBinaryHoldsNoTestCode(t *testing.T) {
	for _, path := range dependencies(t, "linux", "cmd/egressbox") {
		if path == "testing" || strings.HasPrefix(path, module+"internal/test") || strings.HasSuffix(path, "/forgetest") {
			t.Errorf("egressbox imports %s", path)
		}
	}
}
