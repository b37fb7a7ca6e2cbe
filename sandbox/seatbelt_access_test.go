//go:build unix

package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

type accessLine struct {
	text, action, path string
	allowed, macOSOnly bool
}

// TestAccessTable holds the Linux sandbox and the Seatbelt profile to one table.
func TestAccessTable(t *testing.T) {
	table, err := txtar.ParseFile("../testdata/seatbelt/access.txt")
	check(t, err)
	for _, section := range table.Files {
		var lines []accessLine
		for text := range strings.Lines(strings.TrimSpace(string(section.Data))) {
			words := strings.Fields(text)
			lines = append(lines, accessLine{strings.TrimSpace(text), words[1], words[2], words[0] == "allow", len(words) > 3})
		}
		t.Run(section.Name+"/profile", func(t *testing.T) {
			t.Parallel()
			plan, locate := preparePlan(t, fileview.BuildForMacOS, section.Name, lines)
			m := newModel(t, plan, sandbox.Options{})
			for _, line := range lines {
				if m.can(line.action, locate(line.path)) != line.allowed {
					t.Errorf("not so: %s", line.text)
				}
			}
		})
		t.Run(section.Name+"/sandbox", func(t *testing.T) {
			t.Parallel()
			plan, locate := preparePlan(t, fileview.Build, section.Name, lines)
			runLines(t, plan, lines, locate)
		})
	}
}

func runLines(t *testing.T, plan sandbox.Plan, lines []accessLine, locate func(string) string) {
	const script = `
		read_() { [ -n "$(cat "$1")" ]; }; list_() { [ -n "$(ls "$1")" ]; }; run_() { "$1"; }
		write_() { echo '#' >>"$1" && [ -f "$1" ]; }; create_() { [ ! -e "$1" ] && echo new >"$1"; }
		move_() { mv "$1" "$1.moved" && mv "$1.moved" "$1"; }; link_() { ln "$1" hard-link && rm hard-link; }
		while [ $# -gt 0 ]; do
			if ("$1_" "$2") >/dev/null 2>&1; then echo true; else echo false; fi
			shift 2
		done`
	lines = slices.DeleteFunc(slices.Clone(lines), func(line accessLine) bool { return line.macOSOnly && runtime.GOOS != "darwin" })
	plan.Command = []string{"sh", "-c", script, "sh"}
	for _, line := range lines {
		plan.Command = append(plan.Command, line.action, locate(line.path))
	}
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	check(t, err)
	defer output.Close()
	box, err := sandbox.Start(plan, sandbox.Options{Stdout: output, Stderr: output})
	check(t, err)
	defer box.Network.Close()
	box.Wait()
	printed, err := os.ReadFile(output.Name())
	check(t, err)
	results := strings.Fields(string(printed))
	if len(results) != len(lines) {
		t.Fatalf("the script printed:\n%s", printed)
	}
	for i, line := range lines {
		if results[i] != fmt.Sprint(line.allowed) {
			t.Errorf("not so: %s", line.text)
		}
	}
}

// preparePlan makes a home with the lines' files, and returns its plan and the way to a line's path.
func preparePlan(t *testing.T, build func(fileview.Input) (*fileview.View, error), scenario string, lines []accessLine) (sandbox.Plan, func(string) string) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	home := filepath.Join(top, `hôme "dir"`)
	places := map[string]string{"~": home, ".": filepath.Join(home, "code/app")}
	locate := func(path string) string {
		if first, rest, _ := strings.Cut(path, "/"); places[first] != "" {
			return filepath.Join(places[first], rest)
		} else if first == "" {
			return path
		}
		return filepath.Join(places["."], path)
	}
	write := func(path, content string) {
		check(t, os.MkdirAll(filepath.Dir(locate(path)), 0o755))
		check(t, os.WriteFile(locate(path), []byte(content), 0o755))
	}
	for _, line := range lines {
		switch {
		case line.action == "create" || line.path == "." || strings.ContainsAny(line.path[:1], "/$"):
		case strings.HasSuffix(line.path, "/"):
			write(line.path+"entry", "text\n")
		default:
			write(line.path, "#!/bin/sh\n")
		}
	}
	for _, path := range []string{".git/config", ".git/hooks/sample", ".git/objects/entry", ".git/refs/entry", "~/out/entry", "~/docs/manual"} {
		write(path, "# text\n")
	}
	write(".git/HEAD", "ref: refs/heads/main\n")
	write("~/.gitconfig", "[user]\nname = A User\n")

	in := fileview.Input{
		Settings: &config.Settings{}, Environ: []string{"PATH=/usr/bin:/bin", "TMPDIR=/tmp", "HOME=" + home},
		Dirs: dirs.Dirs{Home: home, Config: locate("~/.config/egressbox"), State: locate("~/.local/state/egressbox"), Cache: locate("~/.cache/egressbox")},
	}
	in.Project, err = project.Find(locate("."), home)
	check(t, err)
	paths := func(names ...string) (paths []config.Path) {
		for _, name := range names {
			paths = append(paths, config.Path{Path: locate(name), IsGlob: strings.Contains(name, "*"), Source: "test"})
		}
		return paths
	}
	files := &in.Settings.Filesystem
	*files = config.Filesystem{
		AllowRead: paths("~/docs"), AllowWrite: paths("~/out"), GlobsMatchExistingOnly: true,
		DenyRead: paths("deploy/prod/key", "~/docs/salaries", "**/.env"), DenyWrite: paths("Makefile", "ci/*.{yml,yaml}", "later/settings.json"),
	}
	switch scenario {
	case "read-only":
		in.Settings.Isolation.Mode.Value = config.ReadOnly
	case "git-write":
		files.AllowGitWrite = true
	case "home-granted":
		files.AllowRead = paths("~")
	case "overlay":
		clone := locate("~/.local/state/egressbox/clone")
		check(t, exec.Command("cp", "-R", locate("."), clone).Run())
		in.ProjectMount = &sandbox.Mount{Kind: sandbox.Writable, Source: clone}
	}
	v, err := build(in)
	check(t, err)
	t.Cleanup(func() { check(t, v.Discard()) })
	check(t, v.Prepare())
	places["."] = v.Plan.Dir
	for _, variable := range v.Plan.Env {
		name, value, _ := strings.Cut(variable, "=")
		places["$"+name] = value
	}
	return v.Plan, locate
}
