//go:build unix

package fsutil

import (
	"errors"
	"os"
	"testing"
)

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/", "/"}: true,
		{"/ab", "/a"}: false, {"/", "/a"}: false, {"/a", ""}: false, {"", ""}: false, {"a", "/"}: false,
	} {
		if Within(pair[0], pair[1]) != want {
			t.Errorf("Within(%q, %q) is not %v", pair[0], pair[1], want)
		}
	}
}

func TestResolveKeepsWhatIsAbsent(t *testing.T) {
	top := Resolve(t.TempDir())
	if err := errors.Join(os.WriteFile(top+"/file", nil, 0o600), os.Symlink("file", top+"/link")); err != nil {
		t.Fatal(err)
	}
	got := Resolve(top + "/link/a/b")
	if _, err := os.Lstat(got); got != top+"/file/a/b" || !IsAbsent(err) {
		t.Errorf("got %s: %v", got, err)
	}
}
