//go:build unix

package commandgate

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestHostPath(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(top)
	for _, folder := range []string{"project", "system", "links", "detour", "good"} {
		err = errors.Join(err, os.Mkdir(folder, 0o755))
	}
	if err := errors.Join(err,
		os.WriteFile("project/tool", nil, 0o755), os.WriteFile("system/tool", nil, 0o755),
		os.Symlink("../project/tool", "links/tool"), os.Symlink("project", "alias"), os.Symlink("../system/tool", "good/tool"),
		os.Symlink(top+"/system/tool", "project/hop"), os.Symlink("../project/hop", "detour/tool"),
	); err != nil {
		t.Fatal(err)
	}
	host := HostPath{Writable: func(path string) bool { return strings.HasPrefix(path, top+"/project") }}
	unsafe := strings.ReplaceAll(":.:system:@/project:@/links:@/alias:@/detour:@/project/../system", "@", top)

	host.PATH = unsafe + ":" + top + "/good"
	if got, err := host.Find("tool"); got != top+"/good/tool" {
		t.Errorf("found %q (%v)", got, err)
	}
	if got := host.Clean([]string{"tool"}); got != top+"/good" {
		t.Errorf("the clean PATH is %q", got)
	}
	if _, err := host.Find("absent"); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("an absent tool gives %v", err)
	}

	host.PATH = unsafe
	for _, tool := range []string{"tool", "./system/tool", top + "/project/tool"} {
		if got, err := host.Find(tool); err == nil || errors.Is(err, exec.ErrNotFound) {
			t.Errorf("%s: found %q (%v)", tool, got, err)
		}
	}
	if _, err := host.Find(top + "/system/tool"); err != nil {
		t.Error(err)
	}
	if got := host.Clean([]string{"tool"}); got != os.DevNull {
		t.Errorf("with no folder left, PATH is %q", got)
	}
}
