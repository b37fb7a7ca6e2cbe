package quarantine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSinceTellsAgainWhatARunSetAside(t *testing.T) {
	path, err := filepath.EvalSymlinks(t.TempDir())
	folder, openErr := Open(path, false)
	if err != nil || openErr != nil {
		t.Fatal(err, openErr)
	}
	defer folder.Close()
	start, older, copied := time.Now().Add(-time.Hour), Name("older"), Name("config")
	for _, name := range []string{"hook", "config", older, copied} {
		err = errors.Join(err, folder.WriteFile(name, nil, 0o600))
	}
	if err := errors.Join(err, os.Chtimes(filepath.Join(path, older), start, start.Add(-time.Minute))); err != nil {
		t.Fatal(err)
	}
	told := SetAside(folder, "hook")
	got := slices.Sorted(slices.Values(Since(start, path)))
	if len(got) != 2 || !strings.HasSuffix(got[0], "config was corrected during the run; what it held is in "+copied) || got[1] != told {
		t.Errorf("got %q", got)
	}
}
