package fsutil

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func wantOneEntry(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestWriteReplacesContentAndKeepsMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := WriteAtomic(path, []byte("a longer first text"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := WriteAtomic(path, []byte("second"), 0o644); err != nil {
		t.Fatal(err)
	}
	if content, err := os.ReadFile(path); string(content) != "second" {
		t.Errorf("got %q, %v", content, err)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	wantOneEntry(t, filepath.Dir(path))
}

func TestFailedWriteLeavesNothingBehind(t *testing.T) {
	path := filepath.Join(t.TempDir(), "folder")
	if err := os.MkdirAll(filepath.Join(path, "kept"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := WriteAtomic(path, []byte("text"), 0o600); err == nil {
		t.Error("a folder was replaced")
	}
	wantOneEntry(t, filepath.Dir(path))
	wantOneEntry(t, path)
}
