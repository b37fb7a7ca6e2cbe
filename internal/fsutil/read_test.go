//go:build unix

package fsutil

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestOnlySmallRegularFilesAreRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("fits", []byte("1234"), 0o600), os.WriteFile("large", []byte("12345"), 0o600),
		syscall.Mkfifo("pipe", 0o600), os.Symlink("fits", "link")); err != nil {
		t.Fatal(err)
	}
	for _, reader := range []func(string, int64) ([]byte, error){ReadSmall, ReadSmallNoFollow} {
		for name, want := range map[string]error{
			"fits": nil, "large": ErrTooLarge, "pipe": ErrNotRegular, ".": ErrNotRegular, "absent": os.ErrNotExist,
		} {
			if content, err := reader(name, 4); !errors.Is(err, want) || (string(content) == "1234") != (want == nil) {
				t.Errorf("%s gave %q, %v", name, content, err)
			}
		}
	}
	if content, err := ReadSmall("link", 4); string(content) != "1234" {
		t.Errorf("ReadSmall gave %q, %v", content, err)
	}
	if _, err := ReadSmallNoFollow("link", 4); err == nil {
		t.Error("ReadSmallNoFollow followed a link")
	}
}
