//go:build linux

package main

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func TestShellsAndManTakeWhatWePrint(t *testing.T) {
	for name, c := range map[string]struct {
		write         func(io.Writer)
		debianPackage string
		args          []string
		after, want   string
	}{
		"bash": {writeBash, "bash", nil, `COMP_WORDS=(egressbox run --network o); COMP_CWORD=3; _egressbox; echo "${COMPREPLY[@]}"`, "off open"},
		"fish": {writeFish, "fish", []string{"--no-config"}, `complete -C 'egressbox run --fail'`, "--fail-on-block"},
		"zsh": {
			func(out io.Writer) {
				_, _ = io.WriteString(out, "compdef() {}; _arguments() { print -rl -- $@ }\n")
				writeZsh(out)
			},
			"zsh", []string{"-f"}, `words=(egressbox changes ''); CURRENT=3; _egressbox`, "(list diff apply discard)",
		},
		"man": {writeManual, "man-db", []string{"--warnings", "-l", "-"}, "", "egressbox changes"},
	} {
		t.Run(name, func(t *testing.T) {
			var script, complaints bytes.Buffer
			c.write(&script)
			script.WriteString(c.after)
			cmd := exec.Command(testneed.Program(t, name, c.debianPackage), c.args...)
			cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin"}
			cmd.Stdin, cmd.Stderr = &script, &complaints
			if got, err := cmd.Output(); err != nil || complaints.Len() > 0 || !strings.Contains(string(got), c.want) {
				t.Errorf("%v\n%s\n%s", err, &complaints, got)
			}
		})
	}
}
