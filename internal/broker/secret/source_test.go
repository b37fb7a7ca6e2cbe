//go:build unix

package secret

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/hosttrust"
)

func TestCommand(t *testing.T) {
	project, tools := t.TempDir(), t.TempDir()
	t.Chdir(project)
	for path, word := range map[string]string{project + "/token": "planted", tools + "/token": "genuine"} {
		if err := os.WriteFile(path, []byte("#!/bin/sh\necho "+word), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(project+"/token", tools+"/link"); err != nil {
		t.Fatal(err)
	}
	path := strings.Join([]string{".", project, tools, "/usr/bin", "/bin"}, string(filepath.ListSeparator))
	host := hosttrust.Host{Environ: []string{"PATH=" + path}, Writable: hosttrust.Record{}.With(project).CouldWrite}
	for _, c := range []struct {
		words []string
		want  string
	}{
		{[]string{"token"}, "genuine\n<nil>"},
		{[]string{"sh", "-c", "token; pwd"}, "genuine\n/\n<nil>"},
		{[]string{"./token"}, "relative"},
		{[]string{"link"}, "where a sandbox can write"},
		{[]string{"sh", project + "/token"}, "where a sandbox can write"},
		{[]string{"yes"}, "longer than 64 KiB"},
		{[]string{"sh", "-c", "echo planted; echo planted >&2; exit 3"}, "exit status 3"},
	} {
		output, err := Output(t.Context(), host, c.words)
		if got := fmt.Sprint(output, err); !strings.Contains(got, c.want) || strings.Contains(got, "planted") {
			t.Errorf("%q: got %q, want %q", c.words, got, c.want)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := Output(ctx, host, []string{"sleep", "600"}); !strings.Contains(fmt.Sprint(err), "did not finish") {
		t.Errorf("a command that hangs: %v", err)
	}
}

func TestFileIsNotReadThroughAPlantedLink(t *testing.T) {
	project, home := t.TempDir(), t.TempDir()
	for _, folder := range []string{project, home} {
		if err := errors.Join(os.WriteFile(folder+"/file", nil, 0o600), os.Symlink(home+"/file", folder+"/link")); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink(project+"/link", home+"/chain"), os.Symlink(home, project+"/folder")); err != nil {
		t.Fatal(err)
	}
	stored := hosttrust.NewRecord(t.TempDir(), "")
	if err := stored.Store(hosttrust.Resolve(project).Path); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		project + "/file": true, home + "/link": true, project + "/link": false, home + "/chain": false, project + "/folder/file": false,
	} {
		for _, trust := range []hosttrust.Record{hosttrust.Record{}.With(project), stored} {
			if _, err := ReadFile(path, trust); (err == nil) != want {
				t.Errorf("%s: got %v, want read = %v", path, err, want)
			}
		}
	}
}
