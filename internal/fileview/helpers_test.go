//go:build linux

package fileview

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

// A host is a temporary home with a project at ~/code/app.
type host struct {
	testing.TB
	home string
	dir  string
	in   Input
	fs   *config.Filesystem
}

func newHost(t testing.TB, tree ...string) *host {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	h := &host{TB: t, home: filepath.Join(top, "hôme dir"), dir: "code/app"}
	h.in = Input{
		Settings: &config.Settings{},
		Dirs:     dirs.Dirs{Home: h.home, Config: h.path(".config/egressbox"), State: h.path(".local/state/egressbox"), Cache: h.path(".cache/egressbox")},
		Environ:  []string{"PATH=/usr/bin:/bin", "HOME=" + h.home},
	}
	h.fs = &h.in.Settings.Filesystem
	h.make(append([]string{"code/app/"}, tree...)...)
	return h
}

func (h *host) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(h.home, name)
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// make takes "folder/", "link -> target", "file" and "file = content". ~ in a target is home.
func (h *host) make(tree ...string) {
	h.Helper()
	for _, item := range tree {
		name, target, isLink := strings.Cut(item, " -> ")
		name, content, _ := strings.Cut(name, " = ")
		h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
		switch {
		case isLink:
			h.must(os.Symlink(strings.Replace(target, "~", h.home, 1), h.path(name)))
		case strings.HasSuffix(name, "/"):
			h.must(os.MkdirAll(h.path(name), 0o755))
		default:
			h.must(os.WriteFile(h.path(name), []byte(content+"\n"), 0o755))
		}
	}
}

func (h *host) paths(names ...string) []config.Path {
	var paths []config.Path
	for _, name := range names {
		paths = append(paths, config.Path{Path: h.path(name), IsGlob: strings.ContainsAny(name, "*{"), Source: "test.json:1"})
	}
	return paths
}

func (h *host) try() (*View, error) {
	h.Helper()
	var err error
	h.in.Project, err = project.Find(h.path(h.dir), h.home)
	h.must(err)
	return Build(h.in)
}

func (h *host) build() *View {
	h.Helper()
	v, err := h.try()
	h.must(err)
	return v
}

// expect takes lines such as "read code/app/.git".
func (h *host) expect(v *View, lines ...string) {
	h.Helper()
	for _, line := range lines {
		want, name, _ := strings.Cut(line, " ")
		if got := v.Explain(h.path(name)); got.Level.String() != want {
			h.Errorf("%s: got %+v, want %s", name, got, want)
		}
	}
}

func (h *host) mentions(texts []string, want string) {
	h.Helper()
	if all := strings.Join(texts, "\n"); !strings.Contains(all, want) || want == "" && all != "" {
		h.Errorf("got %q, want %q", all, want)
	}
}

func (h *host) git(dir string, args ...string) string {
	h.Helper()
	cmd := exec.Command(testneed.Program(h, "git", "git"), append([]string{"-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir, cmd.Env = h.path(dir), h.in.Environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		h.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// run runs a script, which must succeed, in a real sandbox without a network.
// In it, `no COMMAND` demands that the command fails.
func (h *host) run(v *View, script string) (output string, notices []string) {
	h.Helper()
	h.must(v.Prepare())
	cmd := exec.Command(testneed.Program(h, "bwrap", "bubblewrap"), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc")
	for _, m := range v.Plan.Mounts {
		if m.Kind == sandbox.Generated {
			r, w, err := os.Pipe()
			h.must(err)
			defer r.Close()
			_, err = w.Write(m.Content)
			h.must(err)
			w.Close()
			cmd.ExtraFiles = append(cmd.ExtraFiles, r)
		}
		cmd.Args = append(cmd.Args, map[sandbox.MountKind][]string{
			sandbox.ReadOnly:     {"--ro-bind", m.Source, m.Path},
			sandbox.Writable:     {"--bind", m.Source, m.Path},
			sandbox.Scratch:      {"--tmpfs", m.Path},
			sandbox.HiddenFolder: {"--perms", "0", "--tmpfs", m.Path, "--remount-ro", m.Path},
			sandbox.HiddenFile:   {"--ro-bind", "/dev/null", m.Path},
			sandbox.Symlink:      {"--symlink", m.Source, m.Path},
			sandbox.Generated:    {"--ro-bind-data", strconv.Itoa(2 + len(cmd.ExtraFiles)), m.Path},
		}[m.Kind]...)
	}
	const prelude = `no() { if (eval "$1") 2>/dev/null; then echo "allowed: $1"; exit 1; fi; }` + "\n"
	cmd.Args = append(cmd.Args, "--chdir", v.Plan.Dir, "/bin/sh", "-ec", prelude+script)
	cmd.Env = v.Plan.Env
	guard, err := v.Guard(func(line string) { notices = append(notices, line) }, func(error) {})
	h.must(err)
	out, err := cmd.CombinedOutput()
	guard.Finish()
	if err != nil {
		h.Fatalf("%v\n%s", err, out)
	}
	return string(out), notices
}
