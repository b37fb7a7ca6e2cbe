//go:build linux || darwin

package overlay

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachMethod(t *testing.T, test func(*testing.T, Method)) {
	t.Parallel()
	t.Run("copy", func(t *testing.T) {
		t.Parallel()
		obeyModes(t)
		test(t, Copy)
	})
	if runtime.GOOS == "linux" {
		t.Run("overlayfs", func(t *testing.T) {
			t.Parallel()
			if canMount(t) {
				obeyModes(t)
				test(t, Overlayfs)
			}
		})
	}
}

func tempDir(t *testing.T) string {
	folder := hosttrust.Resolve(t.TempDir()).Path
	t.Cleanup(func() { must(t, fsutil.RemoveTree(folder)) })
	return folder
}

func shell(t *testing.T, folder, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", "umask 022; "+script)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

type fixture struct {
	t         *testing.T
	method    Method
	store     Store
	project   string
	protected protect.Set
}

func newFixture(t *testing.T, method Method, setUp string) *fixture {
	f := &fixture{t: t, method: method, store: NewStore(tempDir(t)), project: tempDir(t)}
	if setUp != "" {
		shell(t, f.project, setUp)
	}
	return f
}

// start returns the project as the run sees it.
func (f *fixture) start() (id, view string, finish func() (string, error)) {
	id = rand.Text()
	active, err := f.store.Create(f.t.Context(), Options{ID: id, Project: f.project, Protected: f.protected, NoOverlayfs: f.method != Overlayfs})
	must(f.t, err)
	view, finish = f.show(active)
	return id, view, finish
}

func (f *fixture) show(active *Active) (view string, finish func() (string, error)) {
	if active.Method != Overlayfs {
		return active.Mount.Source, active.Finish
	}
	view = f.t.TempDir()
	unmount := mountOverlay(f.t, active.Mount, view)
	return view, func() (string, error) {
		unmount()
		return active.Finish()
	}
}

func (f *fixture) run(script string) string {
	f.t.Helper()
	id, view, finish := f.start()
	shell(f.t, view, script)
	_, err := finish()
	must(f.t, err)
	return id
}

func (f *fixture) apply(id string) {
	f.t.Helper()
	_, err := f.store.Apply(id, ApplyOptions{})
	must(f.t, err)
}

func (f *fixture) discard(id string) error {
	_, err := f.store.Discard(id, false)
	return err
}

func (f *fixture) wantList(id string, want ...string) {
	f.t.Helper()
	changes, err := f.store.Changes(id, protect.Set{})
	must(f.t, err)
	var got []string
	for _, change := range changes {
		got = append(got, strings.Join(strings.Fields(change.String()), " "))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (f *fixture) wantNoOverlays() {
	f.t.Helper()
	left, err := filepath.Glob(f.store.folder + "/*/*")
	if err != nil || len(left) > 0 {
		f.t.Errorf("left behind: %v (%v)", left, err)
	}
}

// snapshot maps each path to its mode and content.
func snapshot(t *testing.T, top string) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == top {
			return err
		}
		text := info.Mode().String()
		switch kindOf(info) {
		case Symlink:
			var target string
			target, err = os.Readlink(name)
			text = "link to " + target
		case File:
			var content []byte
			content, err = os.ReadFile(name)
			text += " " + string(content)
		}
		all[name[len(top)+1:]] = text
		return err
	}))
	return all
}

func wantSame(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	if maps.Equal(got, want) {
		return
	}
	both := maps.Clone(got)
	maps.Copy(both, want)
	for name := range both {
		if got[name] != want[name] {
			what += fmt.Sprintf("\n%q: got %.80q, want %.80q", name, got[name], want[name])
		}
	}
	t.Fatal(what)
}
