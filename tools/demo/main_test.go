//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestDemo(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests that need the binary")
	}
	dir := t.TempDir()
	demo := filepath.Join(dir, "demo")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", demo, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for name, c := range map[string]struct{ standIn, want string }{
		"egressbox passes":              {"", "blocked.test: DNS queries 0, connections 0, bytes 0."},
		"one that blocks nothing fails": {`shift 4; exec "$@"`, "blocked.test should have seen nothing"},
		"one that blocks all fails":     {"exit 1", "want status 0"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command(demo)
			if c.standIn != "" {
				path := filepath.Join(dir, name)
				if err := os.WriteFile(path, []byte("#!/bin/sh\n"+c.standIn+"\n"), 0o644); err != nil {
					t.Fatal(err)
				}
				cmd.Env = append(os.Environ(), "EGRESSBOX_TEST_BINARY="+path)
			}
			raw, err := cmd.CombinedOutput()
			output := string(raw)
			if strings.HasPrefix(output, "no test network") {
				testneed.Missing(t, output)
			}
			if shouldPass := c.standIn == ""; (err == nil) != shouldPass || !strings.Contains(output, c.want) || shouldPass && !strings.Contains(output, testnet.Greeting) {
				t.Errorf("the demo ended with %v, and should say %q:\n%s", err, c.want, output)
			}
		})
	}
}
